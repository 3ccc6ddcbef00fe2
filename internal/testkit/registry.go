package testkit

import (
	"errors"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

var registryListening = regexp.MustCompile(`listening on (127\.0\.0\.1:\d+)`)

// Registry starts a real image registry on loopback and returns its host and
// port. With an htpasswd file's text, it asks for a password.
func Registry(t testing.TB, htpasswd string) string {
	t.Helper()
	program, dir := Program(t, "docker-registry"), t.TempDir()
	config := "version: 0.1\nhttp: {addr: '127.0.0.1:0'}\nstorage: {filesystem: {rootdirectory: data}}\n"
	if htpasswd != "" {
		config += "auth: {htpasswd: {realm: test, path: htpasswd}}\n"
	}
	WriteFiles(t, dir, Files{"config.yml": config, "htpasswd": htpasswd})
	var log Buffer
	registry := exec.Command(program, "serve", filepath.Join(dir, "config.yml"))
	registry.Dir, registry.Stderr = dir, &log
	Must(t, registry.Start())
	t.Cleanup(func() { _, _ = registry.Process.Kill(), registry.Wait() })
	var found []string
	Eventually(t, func() error {
		if found = registryListening.FindStringSubmatch(log.String()); found == nil {
			return errors.New("the registry is not listening: " + log.String())
		}
		return nil
	})
	return found[1]
}
