package sandbox

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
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

// closedToPowerlessRoot returns a folder above a path that we, as root, can search only by our capabilities.
func closedToPowerlessRoot(path string) string {
	if os.Geteuid() != 0 {
		return ""
	}
	const groupSearch, othersSearch = 0o010, 0o001
	for folder := filepath.Dir(path); folder != "/"; folder = filepath.Dir(folder) {
		var info syscall.Stat_t
		if syscall.Stat(folder, &info) != nil || info.Uid == 0 || info.Mode&othersSearch != 0 {
			continue
		}
		groups, _ := os.Getgroups()
		if info.Mode&groupSearch == 0 || !slices.Contains(append(groups, os.Getegid()), int(info.Gid)) {
			return folder
		}
	}
	return ""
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

// link is a symbolic link on the way to a granted path.
type link struct{ path, target string }

// resolve gives a path's real location and the links that lead there, which a
// command's own root must also have.
func resolve(path string) (string, []link, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", nil, err
	}
	var links []link
	resolved, rest := "/", strings.Split(path, "/")
	for len(rest) > 0 {
		next := filepath.Join(resolved, rest[0])
		rest = rest[1:]
		info, err := os.Lstat(next)
		if err != nil {
			return "", nil, err
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			resolved = next
			continue
		}
		target, err := os.Readlink(next)
		if err != nil {
			return "", nil, err
		}
		if links = append(links, link{next, target}); len(links) > 40 {
			return "", nil, &fs.PathError{Op: "resolve", Path: path, Err: syscall.ELOOP}
		}
		if filepath.IsAbs(target) {
			resolved = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return resolved, links, nil
}

// locate resolves as much of a path as exists.
func locate(path string) string {
	if resolved, _, err := resolve(path); err == nil {
		return resolved
	}
	path, _ = filepath.Abs(path)
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(locate(parent), filepath.Base(path))
	}
	return path
}
