package standard

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"

	"sluice.dev/sluice/internal/actions/builtin"
)

// setupNode is actions/setup-node for the node on the host's PATH.
type setupNode struct{ caches cacheStore }

var packageManagers = map[string]struct{ dir, lockFile string }{
	"npm":  {"~/.npm", "package-lock.json"},
	"yarn": {"~/.cache/yarn", "yarn.lock"},
	"pnpm": {"~/.local/share/pnpm/store", "pnpm-lock.yaml"},
}

func (setupNode) Inputs() []builtin.Input {
	return append(optional("node-version", "node-version-file", "check-latest", "architecture", "cache",
		"cache-dependency-path", "package-manager-cache", "registry-url", "scope", "always-auth", "mirror", "mirror-token"),
		builtin.Input{Name: "token", NoEffect: hostOnly})
}

func (s setupNode) Run(ctx context.Context, call *builtin.Call) error {
	want, err := wantedNode(call)
	if err = errors.Join(err, checkHostOnly(call, "mirror", "mirror-token"), writeRegistry(call),
		refuse(call, "name the package manager with the cache input", "package-manager-cache")); err != nil {
		return err
	}
	if _, err := call.Job.LookPath("node"); err != nil {
		return fmt.Errorf("the host has no node on its PATH, and %s; install Node.js", hostOnly)
	}
	answer, err := call.Job.Output(ctx, "node", "-p", "process.versions.node + ' ' + (process.release.lts || '')")
	if err != nil {
		return fmt.Errorf("asking the host's node for its version: %w", err)
	}
	have, line, _ := strings.Cut(strings.TrimSpace(answer), " ")
	if fitsLine := line != "" && (want == "lts/*" || strings.EqualFold(want, "lts/"+line)); want != "" && !fitsLine {
		if err := checkVersion("Node.js", have, want); err != nil {
			return err
		}
	}
	call.Logf("Using the host's Node.js %s", have)
	call.Outputs["node-version"] = "v" + have
	name := call.With["cache"]
	if name == "" {
		return nil
	}
	manager, known := packageManagers[name]
	if !known {
		return fmt.Errorf("input cache is %q; use npm, yarn or pnpm", name)
	}
	return s.caches.keepDependencies(ctx, call, "setup-node-"+name, []string{manager.dir}, []string{manager.lockFile})
}

func wantedNode(call *builtin.Call) (string, error) {
	file := call.With["node-version-file"]
	if want := call.With["node-version"]; want != "" || file == "" {
		return want, nil
	}
	content, err := readWorkspaceFile(call, "node-version-file")
	if err != nil {
		return "", err
	}
	if path.Base(file) != "package.json" {
		return cmp.Or(valueAfter(content, "nodejs", "node"), strings.TrimSpace(content)), nil
	}
	var manifest struct{ Volta, Engines struct{ Node string } }
	if err := json.Unmarshal([]byte(content), &manifest); err != nil {
		return "", fmt.Errorf("reading node-version-file %s: %w", file, err)
	}
	return cmp.Or(manifest.Volta.Node, manifest.Engines.Node), nil
}

// writeRegistry points npm at a registry, with the token to be read from NODE_AUTH_TOKEN.
func writeRegistry(call *builtin.Call) error {
	registry := call.With["registry-url"]
	if registry == "" {
		return nil
	}
	files, err := call.Job.Files()
	if err != nil {
		return err
	}
	registry = strings.TrimSuffix(registry, "/") + "/"
	_, address, _ := strings.Cut(registry, ":")
	setting := "registry"
	if scope := call.With["scope"]; scope != "" {
		setting = "@" + strings.ToLower(strings.TrimPrefix(scope, "@")) + ":registry"
	}
	config := fmt.Sprintf("%s:_authToken=${NODE_AUTH_TOKEN}\n%s=%s\n", address, setting, registry)
	if always := call.With["always-auth"]; always != "" {
		config += "always-auth=" + always + "\n"
	}
	return files.Write(path.Join(files.Home, ".npmrc"), config, 0o600)
}
