package sandbox

import (
	"os"
	"slices"
	"strings"
)

// within tells whether a clean absolute path is folder itself or lies below it.
func within(path, folder string) bool { return path == folder || below(path, folder) }

func below(path, folder string) bool {
	return len(path) > len(folder) && strings.HasPrefix(path, folder) && (path[len(folder)] == '/' || folder == "/")
}

func withinAny(path string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return within(path, folder) })
}

func anyBelow(paths []string, folder string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return below(path, folder) })
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// folderNames lists a folder, or nothing when it cannot be read.
func folderNames(path string) []string {
	folder, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = folder.Close() }()
	names, _ := folder.Readdirnames(0)
	return names
}
