package sluicetest

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"sluice.dev/sluice/internal/datadir"
	"sluice.dev/sluice/internal/testkit"
)

// NewUser returns a CLI for a user who is not root, working in an empty home
// folder with the default data folder. Tests that run as root become "nobody".
func NewUser(t testing.TB) *CLI {
	t.Helper()
	// The folders of t.TempDir, and the checkout, may be closed to other users.
	base, err := os.MkdirTemp("", "sluice-user-")
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, os.RemoveAll(base)) })
	testkit.Must(t, os.Chmod(base, 0o755))
	home := filepath.Join(base, "home")
	testkit.Must(t, os.Mkdir(home, 0o755))
	cli := &CLI{
		T: t, Binary: filepath.Join(base, "sluice"), Dir: home,
		DataDir: datadir.Dir(filepath.Join(home, ".local", "state", "sluice")),
		Env:     []string{"HOME=" + home, "SLUICE_DATA_DIR=", "XDG_STATE_HOME=", "XDG_CONFIG_HOME=", "XDG_CACHE_HOME=", "PATH=/usr/local/bin:/usr/bin:/bin"},
	}
	installed := testkit.Binary(t, "cmd/sluice")
	if os.Link(installed, cli.Binary) != nil {
		program, err := os.ReadFile(installed)
		testkit.Must(t, err)
		testkit.Must(t, os.WriteFile(cli.Binary, program, 0o755))
	}
	if os.Geteuid() == 0 {
		const nobody = 65534
		cli.User = &syscall.Credential{Uid: nobody, Gid: nobody}
		testkit.Must(t, os.Chown(home, nobody, nobody))
	}
	return cli
}
