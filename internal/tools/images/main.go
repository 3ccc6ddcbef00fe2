// Command images builds the sluice and sluice-runtime images and pushes them,
// with no container engine. It prints the reference of sluice last.
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"golang.org/x/sync/errgroup"

	"sluice.dev/sluice/internal/image"
	"sluice.dev/sluice/internal/limits"
)

// The order is that in which their references are printed.
var programs = []string{"sluice-runtime", "sluice"}

// certificates is where Go looks first for the authorities to trust.
const certificates = "/etc/ssl/certs/ca-certificates.crt"

type options struct {
	registry, tag, version, arch, authorities string
	insecure                                  bool
}

func main() {
	var o options
	flag.StringVar(&o.registry, "registry", "", "`HOST:PORT`, or HOST/PATH, to push to")
	flag.StringVar(&o.tag, "tag", "", "tag of both images (default: a digest of the programs)")
	flag.StringVar(&o.version, "version", "", "version that the programs report")
	flag.StringVar(&o.arch, "arch", runtime.GOARCH, "processor architecture")
	flag.StringVar(&o.authorities, "ca-file", certificates, "`file` of the certificate authorities that the images trust")
	flag.BoolVar(&o.insecure, "insecure", false, "allow plain HTTP (default: only for a private IP address)")
	flag.Parse()
	if o.registry == "" || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "usage: make image REGISTRY=HOST:PORT")
		os.Exit(2)
	}
	if err := o.run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func (o options) run(ctx context.Context) error {
	access, err := o.access()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "sluice-images-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	digest, err := o.gather(dir)
	if err != nil {
		return err
	}
	if o.tag == "" {
		o.tag = digest
	}
	references := make([]string, len(programs))
	pushes, ctx := errgroup.WithContext(ctx)
	for index, program := range programs {
		pushes.Go(func() error {
			tagged, path := strings.TrimSuffix(o.registry, "/")+"/"+program+":"+o.tag, "/usr/local/bin/"+program
			pushed, err := image.Push(ctx, image.Request{
				Image: tagged, Base: image.Scratch, Platform: "linux/" + o.arch, Access: access, Limits: limits.Default(),
				Files: os.DirFS(dir), Copies: []image.Copy{{From: program, To: path}, {From: "authorities", To: certificates}},
				Config: image.Config{Entrypoint: []string{path}, User: "65532:65532", Env: map[string]string{"PATH": "/usr/local/bin", "HOME": "/tmp"}},
			})
			references[index] = tagged + "@" + pushed.Digest
			return err
		})
	}
	if err := pushes.Wait(); err != nil {
		return err
	}
	_, err = fmt.Println(strings.Join(references, "\n"))
	return err
}

// access uses the login that `docker login` or `crane auth login` stored, if there is one.
func (o options) access() (image.Access, error) {
	address, _, _ := strings.Cut(o.registry, "/")
	registry, err := name.NewRegistry(address)
	if err != nil {
		return image.Access{}, fmt.Errorf("%q is not a registry; write HOST:PORT", o.registry)
	}
	identity, err := authn.DefaultKeychain.Resolve(registry)
	if err != nil {
		return image.Access{}, err
	}
	login, err := identity.Authorization()
	if err != nil {
		return image.Access{}, err
	}
	host, _, _ := net.SplitHostPort(address) // without a port it is the usual one, with TLS
	return image.Access{Username: login.Username, Password: login.Password, Insecure: o.insecure || net.ParseIP(host).IsPrivate()}, nil
}

// gather puts the images' files into dir, and returns a short digest of them.
func (o options) gather(dir string) (string, error) {
	// The programs stay there, so that unchanged ones are not linked again.
	from := filepath.Join("bin", "linux-"+o.arch)
	if err := o.build(from); err != nil {
		return "", fmt.Errorf("building the programs: %w", err)
	}
	sum := sha256.New()
	if err := copyFile(o.authorities, filepath.Join(dir, "authorities"), 0o644, sum); err != nil {
		return "", fmt.Errorf("%w; install ca-certificates, or give -ca-file", err)
	}
	for _, program := range programs {
		if err := copyFile(filepath.Join(from, program), filepath.Join(dir, program), 0o755, sum); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil)[:8]), nil
}

func (o options) build(into string) error {
	linker := "-ldflags=-s -w"
	if o.version != "" {
		linker += " -X sluice.dev/sluice/internal/version.stamped=" + o.version
	}
	build := exec.Command("go", "build", linker, "-o", into+"/", "sluice.dev/sluice/cmd/sluice", "sluice.dev/sluice/cmd/sluice-runtime")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+o.arch)
	build.Stdout, build.Stderr = os.Stderr, os.Stderr
	return build.Run()
}

func copyFile(from, to string, mode os.FileMode, also io.Writer) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.MultiWriter(target, also), source)
	return errors.Join(err, target.Close())
}
