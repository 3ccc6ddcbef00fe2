// Package glob finds a job's files by the patterns of caches and artifacts.
package glob

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/bmatcuk/doublestar/v4"

	"sluice.dev/sluice/internal/actions/builtin"
)

// Match is what a list of patterns found. All paths are within the job's root.
type Match struct {
	// Paths holds files, folders and links, each folder before its content.
	Paths []string
	// Bases holds each including pattern's part before the first wildcard.
	Bases []string
}

type pattern struct {
	text    string
	exclude bool
}

// Find applies patterns in order: one that names a folder takes all below it,
// and one that starts with ! takes matches away. It follows a link to a
// folder only where a search starts.
func Find(ctx context.Context, files *builtin.Files, lines []string) (Match, error) {
	patterns, err := compile(files, lines)
	if err != nil {
		return Match{}, err
	}
	var match Match
	found := map[string]bool{}
	for _, including := range patterns {
		if including.exclude {
			continue
		}
		base := including.text
		if strings.ContainsAny(base, `*?[\`) {
			base, _ = doublestar.SplitPattern(base)
		}
		match.Bases = append(match.Bases, base)
		if info, err := files.Root.Lstat(base); err == nil && info.Mode().Type() == fs.ModeSymlink && selected(patterns, base) {
			found[base] = true
			if target, err := files.Root.Stat(base); err != nil || !target.IsDir() {
				continue
			}
		}
		err := fs.WalkDir(files.FS(), base, func(name string, _ fs.DirEntry, err error) error {
			if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
				return nil
			}
			if err == nil && selected(patterns, name) {
				found[name] = true
			}
			return errors.Join(err, context.Cause(ctx))
		})
		if err != nil {
			return Match{}, fmt.Errorf("searching %s: %w", files.Abs(base), err)
		}
	}
	match.Paths = slices.Sorted(maps.Keys(found))
	return match, nil
}

func compile(files *builtin.Files, lines []string) ([]pattern, error) {
	var patterns []pattern
	for _, line := range lines {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		text := strings.TrimLeft(line, "!")
		inside, err := files.Resolve(strings.TrimSpace(text))
		if err != nil {
			return nil, err
		}
		if strings.ContainsAny(inside, `*?[\`) {
			inside = strings.NewReplacer("{", `\{`, "}", `\}`).Replace(inside) // braces are plain text on GitHub
			if !doublestar.ValidatePattern(inside) {
				return nil, fmt.Errorf("%q is not a valid pattern; close each [ with ]", line)
			}
		}
		patterns = append(patterns, pattern{text: inside, exclude: (len(line)-len(text))%2 == 1})
	}
	return patterns, nil
}

func selected(patterns []pattern, name string) bool {
	for _, candidate := range slices.Backward(patterns) {
		for parent := name; parent != "."; parent = path.Dir(parent) {
			if candidate.text == parent || doublestar.MatchUnvalidated(candidate.text, parent) {
				return !candidate.exclude
			}
		}
	}
	return false
}
