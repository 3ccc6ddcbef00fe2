package store_test

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"

	"sluice.dev/sluice/internal/flow/flowtest"
	"sluice.dev/sluice/internal/flow/store"
	"sluice.dev/sluice/internal/testkit"
)

func TestStoresKeepRecordsAndTheirIndexes(t *testing.T) {
	for name, open := range map[string]func(*testing.T) (store.Store, error){
		"embedded": func(t *testing.T) (store.Store, error) { return store.OpenEmbedded(filepath.Join(t.TempDir(), "db")) },
		"postgres": func(t *testing.T) (store.Store, error) {
			return store.OpenPostgres(t.Context(), "jdbc:"+flowtest.Postgres(t)+"&currentSchema=my-flows", "")
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx := t.Context()
			s, err := open(t)
			testkit.Must(t, err)
			defer func() { testkit.Must(t, s.Close()) }()
			finds := func(keys []store.Key, after string, want ...string) {
				t.Helper()
				if got, err := s.Find(ctx, keys, after, 2); err != nil || !slices.Equal(got, want) {
					t.Errorf("keys %v after %q: got %v, %v; want %v", keys, after, got, err, want)
				}
			}
			for i, id := range []string{"a", "b", "c"} {
				testkit.Must(t, s.Put(ctx, store.Record{ID: id, Deployment: "d", WakeAt: int64(9 - i), Keys: []store.Key{1, -2}, Body: []byte(id)}))
			}
			finds([]store.Key{1, -2}, "", "a", "b")
			finds([]store.Key{1}, "b", "c")
			testkit.Must(t, s.Put(ctx, store.Record{ID: "z", Deployment: "other", Body: []byte("z")}))
			if got, err := s.Latest(ctx, "d", 2); err != nil || !slices.Equal(got, []string{"c", "b"}) {
				t.Errorf("the latest are %v, %v", got, err)
			}
			changed := store.Record{ID: "a", Deployment: "d", Version: 1, Keys: []store.Key{3, 1}, Body: []byte("new")}
			testkit.Must(t, s.Put(ctx, changed))
			for _, stale := range []error{s.Put(ctx, changed), s.Put(ctx, store.Record{ID: "b", Body: []byte("x")}), s.Delete(ctx, "a", 1)} {
				if !errors.Is(stale, store.ErrConflict) {
					t.Errorf("a stale write gave %v", stale)
				}
			}
			testkit.Must(t, s.Delete(ctx, "b", 1))
			finds([]store.Key{-2}, "", "c")
			finds([]store.Key{1}, "", "a", "c")
			if got, err := s.Get(ctx, "a"); err != nil || got.Version != 2 || string(got.Body) != "new" {
				t.Errorf("got %+v, %v", got, err)
			}
			if _, err := s.Get(ctx, "b"); !errors.Is(err, store.ErrNotFound) {
				t.Errorf("a deleted record gave %v", err)
			}
			if got, err := s.Timers(ctx, "d", 9); err != nil || !slices.Equal(got, []store.Timer{{ID: "c", WakeAt: 7}}) {
				t.Errorf("the timers are %v, %v", got, err)
			}
		})
	}
}
