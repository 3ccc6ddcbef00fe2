package agent

import (
	"archive/tar"
	"bufio"
	"errors"
	"io"
	"os"
	"path"
)

// Pack writes a folder as the archive that an agent expects. Links stay links.
func Pack(out io.Writer, dir string) error {
	buffered := bufio.NewWriterSize(out, 256<<10)
	archive := tar.NewWriter(buffered)
	return errors.Join(archive.AddFS(os.DirFS(dir)), archive.Close(), buffered.Flush())
}

func unpack(in io.Reader, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for archive := tar.NewReader(bufio.NewReaderSize(in, 256<<10)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = unpackEntry(root, header, archive)
		}
		if err != nil {
			return err
		}
	}
}

func unpackEntry(root *os.Root, header *tar.Header, content io.Reader) error {
	name, mode := path.Clean(header.Name), header.FileInfo().Mode().Perm()
	switch header.Typeflag {
	case tar.TypeDir:
		return root.Mkdir(name, mode|0o700)
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, name)
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
