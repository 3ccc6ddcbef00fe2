// Package blob stores artifacts, caches and logs by key.
package blob

import (
	"context"
	"io"
	"time"
)

// Info describes one stored blob.
type Info struct {
	Key      string
	Size     int64
	Modified time.Time
}

// Store keeps blobs under slash-separated keys that satisfy fs.ValidPath.
// Escape users' text (url.PathEscape) before making it part of a key.
type Store interface {
	// Put stores all of content or nothing: a reader never sees half a blob.
	Put(ctx context.Context, key string, content io.Reader) error
	// Open returns an error that wraps fs.ErrNotExist for an absent key.
	Open(ctx context.Context, key string) (io.ReadCloser, error)
	// List returns the blobs below the folder-like key dir, sorted by key.
	List(ctx context.Context, dir string) ([]Info, error)
	// Delete removes the blob at key and all below it. An absent key is no error.
	Delete(ctx context.Context, key string) error
}
