//go:build cluster

package cluster_test

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"sluice.dev/sluice/internal/image"
	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/testkit"
)

var images struct{ sluice, runtime, job string }

func output(t testing.TB, program string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	command := exec.Command(program, args...)
	command.Stderr = &stderr
	text, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, &stderr)
	}
	return string(text)
}

func pushImages(t testing.TB) {
	// With the tests' programs in its folder, `make image` finds nothing to link.
	built := filepath.Join(testkit.Root(), "bin", "linux-"+runtime.GOARCH)
	testkit.Must(t, errors.Join(os.RemoveAll(built), os.MkdirAll(built, 0o755)))
	for _, program := range []string{"sluice", "sluice-runtime"} {
		testkit.Must(t, os.Link(testkit.Binary(t, "cmd/"+program), filepath.Join(built, program)))
	}
	references := strings.Fields(output(t, "make", "--no-print-directory", "-C", testkit.Root(), "image", "REGISTRY="+registry))
	if len(references) != 2 {
		t.Fatalf("make image printed %q", references)
	}
	images.runtime, images.sluice = references[0], references[1]

	// The image for jobs is this machine's busybox and bash, since no other registry need be in reach.
	root, bash, busybox := t.TempDir(), testkit.Program(t, "bash"), testkit.Program(t, "busybox")
	files := map[string]string{"/bin/bash": bash, "/bin/busybox": busybox}
	for _, library := range regexp.MustCompile(`/\S+`).FindAllString(output(t, "ldd", bash), -1) {
		files[library] = library
	}
	for to, from := range files {
		content, err := os.ReadFile(from)
		testkit.Must(t, errors.Join(err, os.MkdirAll(filepath.Dir(root+to), 0o755), os.WriteFile(root+to, content, 0o755)))
	}
	for _, applet := range strings.Fields(output(t, busybox, "--list")) {
		if files["/bin/"+applet] == "" {
			testkit.Must(t, os.Symlink("busybox", root+"/bin/"+applet))
		}
	}
	pushed, err := image.Push(t.Context(), image.Request{
		Image: registry + "/sluice-test-job", Base: image.Scratch, Platform: "linux/" + runtime.GOARCH, Access: image.Access{Insecure: true},
		Files: os.DirFS(root), Copies: []image.Copy{{From: ".", To: "/"}}, Limits: limits.Default(),
		Config: image.Config{Env: map[string]string{"PATH": "/bin", "FROM_IMAGE": "image"}},
	})
	testkit.Must(t, err)
	images.job = pushed.Reference
}

// derive pushes an image that differs from one of the test's registry by its configuration.
func derive(t testing.TB, name, base string, config image.Config, access image.Access) string {
	access.Insecure = true
	pushed, err := image.Push(t.Context(), image.Request{
		Image: name, Base: base, Platform: "linux/" + runtime.GOARCH, Access: access, BaseAccess: image.Access{Insecure: true},
		Config: config, Limits: limits.Default(),
	})
	testkit.Must(t, err)
	return pushed.Reference
}

// pushVariant returns the image for jobs with a script as its program.
func pushVariant(t testing.TB, name, script string) string {
	return derive(t, registry+"/sluice-test-"+name, images.job, image.Config{Entrypoint: []string{"sh", "-c", script}}, image.Access{})
}
