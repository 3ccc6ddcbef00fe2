// Package examples embeds the project that `sluice init` writes.
package examples

import (
	"embed"
	"io/fs"
)

//go:embed all:greeter
var files embed.FS

// Greeter returns the files of the greeter project.
func Greeter() (fs.FS, error) { return fs.Sub(files, "greeter") }
