package blob

import (
	"context"
	"io"
	"strings"
)

// Below returns the part of a store below one key.
func Below(store Store, dir string) Store { return subfolder{store: store, dir: dir} }

type subfolder struct {
	store Store
	dir   string
}

func (s subfolder) Put(ctx context.Context, key string, content io.Reader) error {
	return s.store.Put(ctx, s.dir+"/"+key, content)
}

func (s subfolder) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	return s.store.Open(ctx, s.dir+"/"+key)
}

func (s subfolder) Delete(ctx context.Context, key string) error {
	return s.store.Delete(ctx, s.dir+"/"+key)
}

func (s subfolder) List(ctx context.Context, dir string) ([]Info, error) {
	listed, err := s.store.List(ctx, s.dir+"/"+dir)
	for index := range listed {
		listed[index].Key = strings.TrimPrefix(listed[index].Key, s.dir+"/")
	}
	return listed, err
}
