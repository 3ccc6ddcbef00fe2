package agent

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"sync"

	"sluice.dev/sluice/internal/blob"
)

// store is a blob.Store at the controller.
type store struct {
	link *link
	name string

	mu sync.Mutex
	// sent holds a copy of each artifact, for a controller that takes over without the last one's disk.
	sent map[string]*os.File
}

func (s *store) path(route, key string) string {
	return route + "?" + url.Values{"store": {s.name}, "key": {key}}.Encode()
}

func (s *store) Put(ctx context.Context, key string, content io.Reader) error {
	file, err := s.link.scratchFile()
	if err != nil {
		return err
	}
	if _, err = io.Copy(file, content); err == nil {
		err = s.upload(ctx, key, file)
	}
	if err != nil || s.name != Artifacts {
		return errors.Join(err, file.Close())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sent == nil {
		s.sent = map[string]*os.File{}
	}
	s.sent[key] = file
	return nil
}

func (s *store) upload(ctx context.Context, key string, file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return s.link.do(ctx, request{method: http.MethodPut, path: s.path(BlobPath, key), body: io.NewSectionReader(file, 0, info.Size())})
}

func (s *store) sendAgain(ctx context.Context) error {
	s.mu.Lock()
	sent := maps.Clone(s.sent)
	s.mu.Unlock()
	for key, file := range sent {
		if err := s.upload(ctx, key, file); err != nil {
			return err
		}
	}
	return nil
}

func (s *store) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	return s.link.download(ctx, s.path(BlobPath, key))
}

func (s *store) List(ctx context.Context, dir string) (listed []blob.Info, err error) {
	err = s.link.do(ctx, request{method: http.MethodGet, path: s.path(ListPath, dir), read: decodeInto(&listed)})
	return listed, err
}

func (s *store) Delete(ctx context.Context, key string) error {
	s.mu.Lock()
	delete(s.sent, key)
	s.mu.Unlock()
	return s.link.do(ctx, request{method: http.MethodDelete, path: s.path(BlobPath, key)})
}
