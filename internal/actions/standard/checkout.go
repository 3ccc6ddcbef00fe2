package standard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sluice.dev/sluice/internal/actions/builtin"
)

// checkout is actions/checkout for the run's own revision.
type checkout struct {
	write func(ctx context.Context, dir string) error
}

func (checkout) Inputs() []builtin.Input {
	const history = "only a copy of a local repository has history, and then all of it"
	return slices.Concat(
		optional("repository", "ref", "path", "filter", "lfs", "sparse-checkout", "ssh-key", "github-server-url"),
		[]builtin.Input{{Name: "clean", Default: "true"}, {Name: "fetch-depth", Default: "1", NoEffect: history}},
		noEffect(history, "fetch-tags"),
		noEffect("the checkout needs and leaves no credential", "token", "persist-credentials", "ssh-known-hosts", "ssh-strict", "ssh-user"),
		noEffect("submodules are always included", "submodules"),
		noEffect("the checkout is never sparse", "sparse-checkout-cone-mode"),
		noEffect("the files belong to the user that runs the steps", "set-safe-directory"),
		noEffect("there is no fetch to show", "show-progress"))
}

func (c checkout) Run(ctx context.Context, call *builtin.Call) error {
	if c.write == nil {
		return errors.New("this run has no source to check out; give it one, or remove the step")
	}
	clean, err := call.Bool("clean")
	if err = errors.Join(err, checkOwnRevision(call)); err != nil {
		return err
	}
	files, err := call.Job.Files()
	if err != nil {
		return err
	}
	target, err := files.Resolve(call.With["path"])
	if err != nil {
		return err
	}
	if !strings.HasPrefix(target+"/", files.Workspace+"/") {
		return fmt.Errorf("path %s is outside the workspace; use a relative path", call.With["path"])
	}
	// An earlier step may have planted links in the target, so the files are written elsewhere and moved.
	staging, err := os.MkdirTemp(files.Root.Name(), "checkout-")
	if err != nil {
		return err
	}
	if err := c.write(ctx, staging); err != nil {
		return fmt.Errorf("checking out: %w", err)
	}
	if clean {
		err = files.Root.RemoveAll(target)
	}
	if err = errors.Join(err, files.Root.MkdirAll(target, 0o755)); err == nil {
		err = moveInto(files.Root, filepath.Base(staging), target)
	}
	if err != nil {
		return fmt.Errorf("checking out: %w", err)
	}
	if !hasHistory(files.Root, target) && (call.With["fetch-depth"] != "1" || strings.EqualFold(call.With["fetch-tags"], "true")) {
		warn(call, "fetch-depth and fetch-tags cannot be honoured: this checkout holds the revision's files and no git history")
	}
	call.Outputs["ref"], call.Outputs["commit"] = call.Env["GITHUB_REF"], call.Env["GITHUB_SHA"]
	call.Logf("Checked out %s", cmp.Or(call.Env["GITHUB_SHA"], "the source"))
	return nil
}

func hasHistory(root *os.Root, dir string) bool {
	_, noRepository := root.Lstat(filepath.Join(dir, ".git"))
	_, notShallow := root.Lstat(filepath.Join(dir, ".git", "shallow"))
	return noRepository == nil && notShallow != nil
}

func checkOwnRevision(call *builtin.Call) error {
	const remedy = "the built-in checkout gives only the run's own revision; use git in a run step for anything else"
	if name := call.With["repository"]; name != "" && !strings.EqualFold(name, call.Env["GITHUB_REPOSITORY"]) {
		return fmt.Errorf("input repository is %q: %s", name, remedy)
	}
	own := []string{"", call.Env["GITHUB_SHA"], call.Env["GITHUB_REF"], call.Env["GITHUB_REF_NAME"], call.Env["GITHUB_HEAD_REF"]}
	if ref := call.With["ref"]; !slices.Contains(own, ref) {
		return fmt.Errorf("input ref is %q: %s", ref, remedy)
	}
	return refuse(call, remedy, "lfs", "sparse-checkout", "filter", "ssh-key", "github-server-url")
}

// moveInto moves the content of one folder into another, replacing what is in the way.
func moveInto(root *os.Root, from, to string) error {
	entries, err := fs.ReadDir(root.FS(), from)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		source, target := filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())
		if existing, missing := root.Lstat(target); missing == nil && existing.IsDir() && entry.IsDir() {
			err = moveInto(root, source, target)
		} else if err = root.RemoveAll(target); err == nil {
			err = root.Rename(source, target)
		}
		if err != nil {
			return err
		}
	}
	return root.Remove(from)
}
