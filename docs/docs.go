// Package docs is the manual. Its tests keep the pages true to the product.
package docs

//go:generate go run -ldflags=-s ../internal/tools/reference reference
