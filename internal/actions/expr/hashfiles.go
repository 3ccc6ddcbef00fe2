package expr

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"sluice.dev/sluice/internal/actions/jobfs"
)

// hashFiles gives GitHub's digest: the SHA-256 of the SHA-256 of each file.
// It runs outside the sandbox, so it reads through an os.Root, which no link
// that a step has made can lead out of.
func hashFiles(ev *evaluator, args []Value) (Value, error) {
	if ev.env.OpenWorkspace == nil {
		return Value{}, errors.New("there is no workspace here; use it in a step")
	}
	root, err := ev.env.OpenWorkspace()
	if err != nil {
		return Value{}, err
	}
	defer func() { _ = root.Close() }()
	patterns, err := readPatterns(root.Name(), args)
	if err != nil {
		return Value{}, err
	}
	names, err := patterns.find(root)
	if err != nil || len(names) == 0 {
		return String(""), err
	}
	total := sha256.New()
	for _, name := range names {
		sum, err := hashFile(root, name)
		if err != nil {
			return Value{}, err
		}
		total.Write(sum)
	}
	return String(hex.EncodeToString(total.Sum(nil))), nil
}

func hashFile(root *os.Root, name string) ([]byte, error) {
	file, err := jobfs.FS{Root: root}.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	sum := sha256.New()
	_, err = io.Copy(sum, io.LimitReader(file, info.Size()))
	return sum.Sum(nil), err
}

type pattern struct {
	glob                 string
	negated, foldersOnly bool
}

type patterns []pattern

// Braces are plain characters in GitHub's patterns.
var escapeBraces = strings.NewReplacer("{", `\{`, "}", `\}`)

func readPatterns(workspace string, args []Value) (patterns, error) {
	var all patterns
	for _, arg := range args {
		for line := range strings.Lines(arg.String()) {
			line = strings.TrimSpace(line)
			if line == "" || line[0] == '#' {
				continue
			}
			if strings.HasPrefix(line, "--") {
				return nil, fmt.Errorf("the option %s is not supported; name the folder that the link leads to", line)
			}
			var p pattern
			for strings.HasPrefix(line, "!") {
				p.negated, line = !p.negated, strings.TrimSpace(line[1:])
			}
			p.foldersOnly = strings.HasSuffix(line, "/")
			if filepath.IsAbs(line) {
				line, _ = filepath.Rel(workspace, line)
			}
			if !filepath.IsLocal(line) {
				continue // As on GitHub, nothing outside the workspace matches.
			}
			if p.glob = escapeBraces.Replace(path.Clean(line)); !doublestar.ValidatePattern(p.glob) {
				return nil, fmt.Errorf("%q is not a valid pattern; check its brackets", line)
			}
			all = append(all, p)
		}
	}
	return all, nil
}

// find lists the matching files in the order of the patterns, and by name within each.
func (ps patterns) find(root *os.Root) ([]string, error) {
	var names []string
	for _, base := range ps.bases() {
		if _, err := root.Stat(base); err != nil {
			continue // It is absent, or a link that leads outside.
		}
		err := fs.WalkDir(jobfs.FS{Root: root}, base, func(name string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case entry.IsDir() && !ps.mayMatchBelow(name):
				return fs.SkipDir
			case entry.IsDir() || !ps.match(name):
				return nil
			}
			if info, err := root.Stat(name); err == nil && info.Mode().IsRegular() {
				names = append(names, name)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return names, nil
}

// bases returns the fixed part of each pattern, less those that lie inside another.
func (ps patterns) bases() []string {
	var bases []string
	for _, p := range ps {
		base := p.glob
		if strings.ContainsAny(base, `*?[\`) {
			base, _ = doublestar.SplitPattern(base)
		}
		if !p.negated && !slices.Contains(bases, base) {
			bases = append(bases, base)
		}
	}
	return slices.DeleteFunc(slices.Clone(bases), func(base string) bool {
		return slices.ContainsFunc(bases, func(other string) bool {
			return other != base && (other == "." || strings.HasPrefix(base, other+"/"))
		})
	})
}

// match lets the last pattern that names the file, or a folder above it, decide.
func (ps patterns) match(name string) bool {
	for _, p := range slices.Backward(ps) {
		if !p.foldersOnly && doublestar.MatchUnvalidated(p.glob, name) ||
			doublestar.MatchUnvalidated(path.Join(p.glob, "**", "*"), name) {
			return !p.negated
		}
	}
	return false
}

func (ps patterns) mayMatchBelow(folder string) bool {
	names := strings.Split(folder, "/")
	return slices.ContainsFunc(ps, func(p pattern) bool {
		if p.negated || folder == "." || p.glob == "." {
			return !p.negated
		}
		for i, part := range strings.Split(p.glob, "/") {
			if part == "**" || i == len(names) {
				break
			}
			if !doublestar.MatchUnvalidated(part, names[i]) {
				return false
			}
		}
		return true
	})
}
