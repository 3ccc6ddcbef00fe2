// Package settings examines the system's settings folders, which is the slow part of making a sandbox.
//
// It can begin while the program's other packages are still being initialised. For that it
// imports nothing that needs unicode, such as strings, fmt or path/filepath.
package settings

import (
	"io/fs"
	"os"
	"path"
	"sync"
	"sync/atomic"
	"syscall"
)

// Folders hold the system's secrets among files that every program needs.
var Folders = []string{"/etc", "/usr/etc", "/usr/local/etc"}

// alternatives is where Debian keeps links to the chosen versions of programs.
const alternatives = "/etc/alternatives"

// Findings are what a sandbox must know of the settings.
type Findings struct {
	// Private lists what this user may read and others may not. Root without capabilities still owns /etc/shadow.
	Private []string
	// Alternatives lists the links to chosen programs that may lead out of /usr.
	Alternatives []string
}

var anticipated atomic.Pointer[func() Findings]

// Anticipate does the work of the next call of Examine from now on.
func Anticipate() { anticipated.Store(new(Examine())) }

// Anticipated tells whether Anticipate's work waits to be taken.
func Anticipated() bool { return anticipated.Load() != nil }

// Examine begins in the background, and returns a function that waits for the findings.
func Examine() func() Findings {
	if begun := anticipated.Swap(nil); begun != nil {
		return *begun
	}
	findings := sync.OnceValue(func() (found Findings) {
		for _, folder := range Folders {
			found.Private = appendPrivate(found.Private, folder)
		}
		found.Alternatives = LinksOutOfUsr(alternatives)
		return found
	})
	go findings()
	return findings
}

func appendPrivate(private []string, name string) []string {
	switch isPrivate, isFolder := IsPrivate(name); {
	case isPrivate:
		return append(private, name)
	case !isFolder:
		return private
	}
	entries, _ := os.ReadDir(name) // what we cannot list, no step can
	for _, entry := range entries {
		if entry.Type() != fs.ModeSymlink {
			private = appendPrivate(private, name+"/"+entry.Name())
		}
	}
	return private
}

// IsPrivate tells whether this user may read a path and others may not. It follows no link.
func IsPrivate(name string) (isPrivate, isFolder bool) {
	const othersRead, othersSearch, mayRead = 0o004, 0o001, 4
	var info syscall.Stat_t
	if syscall.Lstat(name, &info) != nil {
		return false, false
	}
	public := info.Mode&othersRead != 0
	if isFolder = info.Mode&syscall.S_IFMT == syscall.S_IFDIR; isFolder {
		public = info.Mode&othersSearch != 0
	}
	return !public && syscall.Access(name, mayRead) == nil, isFolder
}

// LinksOutOfUsr lists the links in a folder that may lead to a program outside /usr.
// There are hundreds of others, and following each would be most of the cost of starting.
func LinksOutOfUsr(folder string) (links []string) {
	const usr, manualPage = "/usr/", ".gz"
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if entry.Type() != fs.ModeSymlink || path.Ext(entry.Name()) == manualPage {
			continue
		}
		link := path.Join(folder, entry.Name())
		if target, _ := os.Readlink(link); len(target) < len(usr) || target[:len(usr)] != usr {
			links = append(links, link)
		}
	}
	return links
}
