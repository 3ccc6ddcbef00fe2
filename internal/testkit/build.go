package testkit

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
)

var installed sync.Map // package path → func() (string, error)

// Binary installs one of the module's programs, such as "cmd/sluice", and
// returns its path. All test packages share it, since linking takes seconds.
func Binary(t testing.TB, pkg string) string {
	t.Helper()
	once, _ := installed.LoadOrStore(pkg, sync.OnceValues(func() (string, error) { return install(pkg) }))
	binary, err := once.(func() (string, error))()
	Must(t, err)
	return binary
}

func install(pkg string) (string, error) {
	dir := filepath.Join(Root(), "bin", "test")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock, err := os.Create(filepath.Join(dir, path.Base(pkg)+".lock"))
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	cmd := exec.Command("go", "install", "-ldflags=-s -w", "./"+pkg)
	cmd.Dir, cmd.Env = Root(), append(os.Environ(), "GOBIN="+dir)
	if cgo := os.Getenv("SLUICE_TEST_CGO_ENABLED"); cgo != "" {
		// The race detector needs cgo, and a program built with it would compile Kubernetes a second time.
		cmd.Env = append(cmd.Env, "CGO_ENABLED="+cgo)
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go install %s: %w\n%s", pkg, err, output)
	}
	return filepath.Join(dir, path.Base(pkg)), touchSources()
}

// touchSources lists the program's sources. `go test` notes what a test reads,
// and would otherwise repeat a cached pass after the program has changed.
func touchSources() error {
	for _, name := range []string{"api", "cmd", "examples", "internal"} {
		err := filepath.WalkDir(filepath.Join(Root(), name), func(_ string, _ fs.DirEntry, err error) error { return err })
		if err != nil && !os.IsNotExist(err) {
			return err
		}
	}
	_, err := os.Stat(filepath.Join(Root(), "go.mod"))
	return err
}
