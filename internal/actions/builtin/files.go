package builtin

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"sluice.dev/sluice/internal/limits"
)

// Files gives access to one job's folders and to nothing else, wherever links point.
type Files struct {
	// Root holds the workspace, the home folder and the temporary folder.
	Root *os.Root
	// Workspace and Home are paths within Root.
	Workspace, Home string
	// Tmp is the path within Root that steps see as /tmp, or empty if they see the host's.
	Tmp string
}

// Resolve turns a path as a user writes it (relative to the workspace,
// absolute, or starting with ~) into a path within Root.
func (f *Files) Resolve(path string) (string, error) {
	inside := filepath.Join(f.Workspace, path)
	if path == "~" || strings.HasPrefix(path, "~/") {
		inside = filepath.Join(f.Home, path[1:])
	} else if filepath.IsAbs(path) {
		inside, _ = filepath.Rel(f.Root.Name(), path) // both are absolute, so it cannot fail
		if below, found := strings.CutPrefix(filepath.Clean(path)+"/", "/tmp/"); found && f.Tmp != "" && !filepath.IsLocal(inside) {
			inside = filepath.Join(f.Tmp, below)
		}
	}
	if !filepath.IsLocal(inside) || inside == "." {
		return "", fmt.Errorf("%s is outside the job's folders; use a path in the workspace, $HOME or $RUNNER_TEMP", path)
	}
	return inside, nil
}

// Abs returns the path that a step uses for a path within Root.
func (f *Files) Abs(inside string) string { return filepath.Join(f.Root.Name(), inside) }

// Open opens a regular file within Root. Unlike Root.Open it cannot hang on a named pipe.
func (f *Files) Open(inside string) (*os.File, error) {
	file, err := f.Root.OpenFile(inside, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		_ = file.Close()
		return nil, fmt.Errorf("%s is not a regular file", filepath.Base(inside))
	}
	return file, nil
}

// Read returns a regular file within Root that is no larger than the file size limit.
func (f *Files) Read(inside string, limit limits.Size) ([]byte, error) {
	file, err := f.Open(inside)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if err == nil && len(content) > int(limit) {
		return nil, limits.Exceeded("the file", limit, limits.FileSizeFlag)
	}
	return content, err
}
