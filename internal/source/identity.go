package source

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// CheckPattern reports why a folder, file or glob cannot be part of an identity.
func CheckPattern(pattern string) error {
	clean := cleanPath(pattern)
	switch {
	case clean == ".." || strings.HasPrefix(clean, "../"):
		return Errorf(InvalidPath, "%q leaves the repository; write a path from its root", pattern)
	case strings.HasPrefix(clean, "!"):
		return Errorf(InvalidPath, "%q is an exclusion, which is not supported; list what counts instead", pattern)
	case !doublestar.ValidatePattern(clean):
		return Errorf(InvalidPath, "%q is not a valid glob; close its brackets, or put a backslash before them", pattern)
	}
	return nil
}

// Identity returns a value that changes exactly when something that the
// patterns select changes: content, name or mode. Patterns are folders, files
// and globs, in any order. With none, the identity is the commit's hash.
//
// It reads trees and not history, so merges, renames and force-pushes need no special care.
func (m *Mirror) Identity(ctx context.Context, revision string, patterns []string) (string, error) {
	if len(patterns) == 0 {
		return m.Fetch(ctx, revision)
	}
	selected := map[string]object.TreeEntry{}
	err := m.withCommit(ctx, revision, func(store objects, _ *object.Commit, root *object.Tree) error {
		for _, pattern := range patterns {
			if err := store.collect(ctx, root, cleanPath(pattern), selected); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	sum := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(selected)) {
		if !coveredByFolder(selected, name) {
			sum.Write(fmt.Appendf(nil, "%s %s %s\x00", selected[name].Mode, selected[name].Hash, name))
		}
	}
	return hex.EncodeToString(sum.Sum(nil)[:20]), nil
}

// coveredByFolder keeps a pattern that adds nothing from changing the identity.
func coveredByFolder(selected map[string]object.TreeEntry, name string) bool {
	for index, char := range name {
		if char == '/' && selected[name[:index]].Mode == filemode.Dir {
			return true
		}
	}
	return name != "." && selected["."].Mode == filemode.Dir
}

func (o objects) collect(ctx context.Context, root *object.Tree, pattern string, selected map[string]object.TreeEntry) error {
	pattern = strings.TrimSuffix(pattern, "/**")
	// A name such as "pages/[id]" is taken as it stands, and as a glob too.
	literal, err := o.lookUp(root, pattern)
	if err != nil {
		return err
	}
	if literal.Mode != filemode.Empty {
		selected[literal.Name] = literal
	}
	if !strings.ContainsAny(pattern, `*?[{\`) {
		return nil
	}
	base, _ := doublestar.SplitPattern(pattern)
	start, err := o.lookUp(root, base)
	if err != nil || start.Mode != filemode.Dir {
		return err
	}
	anyDepth, depth := strings.Contains(pattern, "**"), strings.Count(pattern, "/")
	return o.walk(ctx, start, func(entry object.TreeEntry) (bool, error) {
		if doublestar.MatchUnvalidated(pattern, entry.Name) {
			selected[entry.Name] = entry
			return false, nil
		}
		return anyDepth || strings.Count(entry.Name, "/") < depth, nil
	})
}
