package datadir

import (
	"errors"
	"io"
	"os"
	"path/filepath"
)

// WriteFile is CreateFile for content that is at hand.
func WriteFile(path string, content []byte) error {
	return CreateFile(path, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}

// CreateFile writes or replaces a private file in one step, so that neither a reader nor a crash finds half of it.
func CreateFile(path string, write func(io.Writer) error) error {
	partial, err := os.CreateTemp(filepath.Dir(path), ".partial-")
	if err != nil {
		return err
	}
	if err = errors.Join(write(partial), partial.Sync(), partial.Close()); err == nil {
		err = os.Rename(partial.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(partial.Name()))
	}
	return nil
}
