package flowtest

import (
	"context"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"sluice.dev/sluice/internal/testkit"
)

// Postgres starts a PostgreSQL server of the test's own, on a Unix socket, and returns its URL.
func Postgres(t testing.TB) string {
	t.Helper()
	programs := postgresPrograms(t)
	// Not t.TempDir: a socket's path must be short, and the server's account must be able to reach it.
	dir, err := os.MkdirTemp("/tmp", "pg")
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, os.RemoveAll(dir)) })
	account := unprivileged(t, dir)
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(programs, name), append([]string{"-D", filepath.Join(dir, "data")}, args...)...)
		cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: account}
		return cmd
	}
	if output, err := command("initdb", "--no-sync", "--no-locale", "-E", "UTF8", "-A", "trust", "-U", "test").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, output)
	}
	server := command("postgres", "-k", dir, "-c", "listen_addresses=")
	testkit.Must(t, server.Start())
	t.Cleanup(func() {
		testkit.Must(t, server.Process.Signal(syscall.SIGQUIT))
		_ = server.Wait() // it was told to quit
	})
	address := "postgres:///postgres?user=test&host=" + url.QueryEscape(dir)
	testkit.Eventually(t, func() error {
		connection, err := pgx.Connect(context.Background(), address)
		if err != nil {
			return err
		}
		return connection.Close(context.Background())
	})
	return address
}

func postgresPrograms(t testing.TB) string {
	if debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(debian) > 0 {
		return filepath.Dir(debian[len(debian)-1])
	}
	return filepath.Dir(testkit.Program(t, "initdb"))
}

// unprivileged gives dir to an ordinary account when the test runs as root, which PostgreSQL refuses to be.
func unprivileged(t testing.TB, dir string) *syscall.Credential {
	if uid := os.Getuid(); uid != 0 {
		if _, err := user.LookupId(strconv.Itoa(uid)); err != nil {
			testkit.Skip(t, "PostgreSQL needs a user with a name: %v", err)
		}
		return nil
	}
	nobody, err := user.Lookup("nobody")
	testkit.Must(t, err)
	uid, err := strconv.Atoi(nobody.Uid)
	testkit.Must(t, err)
	gid, err := strconv.Atoi(nobody.Gid)
	testkit.Must(t, err)
	testkit.Must(t, os.Chown(dir, uid, gid))
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}
