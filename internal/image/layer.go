package image

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"sluice.dev/sluice/internal/limits"
)

// Copy puts a file, or what a folder holds, at a path in the image.
type Copy struct {
	// From is a path in the request's files.
	From string
	// To is absolute. For a file, a trailing slash means "into this folder".
	To string
}

// entry is one file of a layer.
type entry struct {
	from string
	info fs.FileInfo
}

// listEntries maps paths in the image to their sources. The folders that lead
// to a destination are left out, so that they stay as the base image has them:
// /tmp keeps its mode, and /bin may be a link.
func listEntries(files fs.FS, copies []Copy) (map[string]entry, error) {
	entries := map[string]entry{}
	for _, c := range copies {
		if !path.IsAbs(c.To) {
			return nil, fmt.Errorf("the destination %q is not absolute; start it with /", c.To)
		}
		info, err := fs.Stat(files, c.From)
		if err != nil {
			return nil, fmt.Errorf("cannot copy to %s: %w", c.To, err)
		}
		if !info.IsDir() {
			to := path.Clean(c.To)
			if strings.HasSuffix(c.To, "/") || to == "/" {
				to = path.Join(to, path.Base(c.From))
			}
			entries[to] = entry{c.From, info}
		} else if err := addFolder(entries, files, c.From, c.To); err != nil {
			return nil, err
		}
	}
	for name := range entries {
		if strings.Contains(name, "/.wh.") {
			return nil, fmt.Errorf("%s cannot be in an image, where a name that starts with .wh. deletes a file; rename it", name)
		}
		for parent := path.Dir(name); parent != "/"; parent = path.Dir(parent) {
			if above, found := entries[parent]; found && !above.info.IsDir() {
				return nil, fmt.Errorf("%s would lie in %s, which is not a folder; change one of the destinations", name, parent)
			}
		}
	}
	return entries, nil
}

func addFolder(entries map[string]entry, files fs.FS, from, to string) error {
	children, err := fs.ReadDir(files, from)
	if err != nil {
		return err
	}
	for _, child := range children {
		// It differs from one checkout to the next, and may hold a credential.
		if child.Name() == ".git" {
			continue
		}
		source, target := path.Join(from, child.Name()), path.Join(to, child.Name())
		info, err := fs.Lstat(files, source)
		if err != nil {
			return err
		}
		if entries[target] = (entry{source, info}); info.IsDir() {
			if err := addFolder(entries, files, source, target); err != nil {
				return err
			}
		}
	}
	return nil
}

// writeLayer writes the same bytes for the same files, whatever their times, owners and umask.
func writeLayer(ctx context.Context, to io.Writer, request Request) error {
	entries, err := listEntries(request.Files, request.Copies)
	if err != nil {
		return err
	}
	compressor := gzip.NewWriter(to)
	archive := tar.NewWriter(compressor)
	var size limits.Size
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if entries[name].info.Mode().IsRegular() {
			size += limits.Size(entries[name].info.Size())
		}
		if size > request.Limits.CheckoutSize {
			return limits.Exceeded("the image's new layer", request.Limits.CheckoutSize, limits.CheckoutSizeFlag)
		}
		if err := entries[name].write(ctx, archive, request.Files, name[1:]); err != nil {
			return fmt.Errorf("adding %s: %w", name, err)
		}
	}
	return errors.Join(archive.Close(), compressor.Close())
}

func (e entry) write(ctx context.Context, archive *tar.Writer, files fs.FS, name string) (err error) {
	header := &tar.Header{Name: name, Mode: 0o755, ModTime: time.Unix(0, 0)}
	switch mode := e.info.Mode(); {
	case mode.IsDir():
		header.Typeflag, header.Name = tar.TypeDir, name+"/"
		return archive.WriteHeader(header)
	case mode&fs.ModeSymlink != 0:
		header.Typeflag, header.Mode = tar.TypeSymlink, 0o777
		if header.Linkname, err = fs.ReadLink(files, e.from); err != nil {
			return err
		}
		return archive.WriteHeader(header)
	case !mode.IsRegular():
		return errors.New("it is not a file, a folder or a link; remove it first")
	case mode&0o111 == 0:
		header.Mode = 0o644
	}
	header.Typeflag, header.Size = tar.TypeReg, e.info.Size()
	file, err := files.Open(e.from)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.Copy(archive, interruptible{ctx, file})
	return err
}

type interruptible struct {
	ctx    context.Context
	reader io.Reader
}

func (r interruptible) Read(into []byte) (int, error) {
	if err := context.Cause(r.ctx); err != nil {
		return 0, err
	}
	return r.reader.Read(into)
}
