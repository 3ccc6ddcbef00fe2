package source

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/idxfile"

	"sluice.dev/sluice/internal/limits"
)

// mostPacks is the number of packs past which a mirror's small ones are merged. Each fetch adds one, and each slows every read.
const mostPacks = 48

// Budget says which mirrors to keep.
type Budget struct {
	// Size bounds all mirrors together; those unused the longest go first.
	Size limits.Size
	// UnusedSince removes the mirrors that were last read before it.
	UnusedSince time.Time
}

type stored struct {
	dir  string
	used time.Time
	size limits.Size
}

// Collect removes mirrors that are outside the budget and tidies the others.
// It leaves those in use alone. A removed mirror is fetched again when needed.
func (c *Cache) Collect(budget Budget) error {
	mirrors, err := c.stored()
	if err != nil {
		return err
	}
	var total limits.Size
	for _, entry := range mirrors {
		total += entry.size
		keep := total <= budget.Size && !entry.used.Before(budget.UnusedSince)
		if !keep {
			total -= entry.size
		}
		err = errors.Join(err, c.tidy(entry.dir, keep))
	}
	return err
}

// stored lists the mirrors on disk, the most recently used first.
func (c *Cache) stored() ([]stored, error) {
	folders, err := os.ReadDir(c.folder())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var mirrors []stored
	for _, folder := range folders {
		info, err := folder.Info()
		if err != nil {
			continue
		}
		entry := stored{dir: filepath.Join(c.folder(), folder.Name()), used: info.ModTime()}
		for _, file := range packFiles(entry.dir) {
			entry.size += limits.Size(file.Size())
		}
		mirrors = append(mirrors, entry)
	}
	slices.SortFunc(mirrors, func(a, b stored) int { return b.used.Compare(a.used) })
	return mirrors, nil
}

func (c *Cache) tidy(dir string, keep bool) error {
	c.mu.Lock()
	mirror := c.mirrors[filepath.Base(dir)]
	if mirror == nil {
		// Holding the lock keeps anyone from starting to use the folder.
		defer c.mu.Unlock()
		if keep {
			return nil
		}
		return os.RemoveAll(dir)
	}
	c.mu.Unlock()
	if !mirror.files.TryLock() {
		return nil
	}
	defer mirror.files.Unlock()
	if !keep {
		return os.RemoveAll(dir)
	}
	return mergePacks(dir)
}

func packFolder(dir string) string { return filepath.Join(dir, "objects", "pack") }

// packFiles lists what it can: a mirror may be filled or removed meanwhile.
func packFiles(dir string) []fs.FileInfo {
	entries, _ := os.ReadDir(packFolder(dir))
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	return files
}

// removeRemnants removes what a crash or a full disk left of a pack. An index that
// was cut short must go, since go-git would keep it when the same pack comes again.
func removeRemnants(dir string) (err error) {
	for _, file := range packFiles(dir) {
		name := filepath.Join(packFolder(dir), file.Name())
		remnant := strings.HasPrefix(file.Name(), "tmp_")
		if stem, isIndex := strings.CutSuffix(name, ".idx"); isIndex {
			_, absent := os.Stat(stem + ".pack")
			remnant = errors.Is(absent, fs.ErrNotExist)
		}
		if remnant {
			err = errors.Join(err, os.Remove(name))
		}
	}
	return err
}

// mergePacks joins a mirror's small packs.
func mergePacks(dir string) error {
	if err := removeRemnants(dir); err != nil {
		return err
	}
	packs := slices.DeleteFunc(packFiles(dir), func(file fs.FileInfo) bool { return !strings.HasSuffix(file.Name(), ".pack") })
	if len(packs) <= mostPacks {
		return nil
	}
	slices.SortFunc(packs, func(a, b fs.FileInfo) int { return cmp.Compare(a.Size(), b.Size()) })
	hashes := map[plumbing.Hash]bool{}
	var merged []string
	for _, pack := range packs[:len(packs)-mostPacks/4] {
		stem := filepath.Join(packFolder(dir), strings.TrimSuffix(pack.Name(), ".pack"))
		if err := readIndex(stem+".idx", hashes); err != nil {
			return err
		}
		merged = append(merged, stem)
	}
	from, to := openStorage(dir), openStorage(dir)
	if err := errors.Join(writePack(to, from, hashes), from.Close(), to.Close()); err != nil {
		return err
	}
	if countPacks(dir) == len(packs) {
		// The new pack is one of the old, from a merge that was cut short.
		return nil
	}
	for _, stem := range merged {
		if err := errors.Join(os.Remove(stem+".pack"), os.Remove(stem+".idx")); err != nil {
			return err
		}
	}
	return nil
}

func countPacks(dir string) int {
	return len(slices.DeleteFunc(packFiles(dir), func(file fs.FileInfo) bool { return !strings.HasSuffix(file.Name(), ".pack") }))
}

func readIndex(name string, hashes map[plumbing.Hash]bool) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	index := idxfile.NewMemoryIndex()
	if err := idxfile.NewDecoder(file).Decode(index); err != nil {
		return err
	}
	for _, names := range index.Names {
		for name := range slices.Chunk(names, len(plumbing.ZeroHash)) {
			hashes[plumbing.Hash(name)] = true
		}
	}
	return nil
}
