package manifest

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"sluice.dev/sluice/internal/synth"
	"sluice.dev/sluice/internal/yamlfile"
)

const stdinPath = "-"

// file is the content of one file.
type file struct {
	name string
	raw  []byte
	// named is set when the user gave this very path, and not a folder above it.
	named bool
}

func displayName(path string) string {
	if path == stdinPath {
		return "standard input"
	}
	return path
}

// read returns each file once, in the order of the paths and then of the names.
func (l Loader) read(paths []string) (files []file, problems yamlfile.Problems) {
	seen := map[string]bool{}
	for _, path := range paths {
		names, faults := list(path)
		problems = append(problems, faults...)
		for _, name := range names {
			if seen[filepath.Clean(name)] {
				continue
			}
			seen[filepath.Clean(name)] = true
			if raw, err := l.readFile(name); err != nil {
				problems = append(problems, yamlfile.AsProblems(name, err)...)
			} else {
				files = append(files, file{name: displayName(name), raw: raw, named: name == path})
			}
		}
	}
	return files, problems
}

func (l Loader) readFile(name string) ([]byte, error) {
	if name == stdinPath && l.Stdin != nil {
		return yamlfile.ReadAll(displayName(name), l.Stdin, l.Limits)
	}
	return yamlfile.ReadBytes(name, l.Limits)
}

// list returns a file itself, or the YAML and JSON files below a folder. It leaves out hidden ones.
func list(path string) (names []string, problems yamlfile.Problems) {
	if info, err := os.Stat(path); path == stdinPath || err != nil || !info.IsDir() {
		return []string{path}, nil
	}
	// The separator makes the walk follow a path that is itself a link.
	root := path + string(filepath.Separator)
	_ = filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error { // The function returns no failure.
		switch {
		case err != nil:
			problems = append(problems, yamlfile.Unreadable(name, err)...)
		case name == root:
		case strings.HasPrefix(entry.Name(), "."):
			if entry.IsDir() {
				return filepath.SkipDir
			}
		case !entry.IsDir() && synth.IsManifestFile(name):
			names = append(names, name)
		}
		return nil
	})
	return names, problems
}
