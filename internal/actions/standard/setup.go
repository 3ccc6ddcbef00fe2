package standard

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/Masterminds/semver/v3"

	"sluice.dev/sluice/internal/actions/builtin"
)

const hostOnly = "the built-in action uses the host's toolchain and downloads none"

// checkHostOnly refuses inputs that only a download could honour.
func checkHostOnly(call *builtin.Call, downloadInputs ...string) error {
	host := strings.ToLower(call.Env["RUNNER_ARCH"])
	if arch := call.With["architecture"]; arch != "" && arch != host && arch != runtime.GOARCH {
		return fmt.Errorf("input architecture is %q, but the host is %s: %s", arch, host, hostOnly)
	}
	if strings.EqualFold(call.With["check-latest"], "true") {
		warn(call, "check-latest cannot be honoured: %s", hostOnly)
	}
	return refuse(call, hostOnly, downloadInputs...)
}

// checkVersion fails unless the host's version lies in the range that was asked for.
func checkVersion(tool, have, want string) error {
	version, err := semver.NewVersion(have)
	if err != nil {
		return fmt.Errorf("the host's %s reports %q, which is not a release; install one", tool, have)
	}
	constraint, err := semver.NewConstraint(want)
	if err != nil {
		return fmt.Errorf("%s version %q cannot be checked without a network; use a version or a range, such as %d.%d or >=%d",
			tool, want, version.Major(), version.Minor(), version.Major())
	}
	if !constraint.Check(version) {
		return fmt.Errorf("the workflow asks for %s %s, but the host has %s, and %s; put that version first on Sluice's PATH, or ask for %d.%d",
			tool, want, have, hostOnly, version.Major(), version.Minor())
	}
	return nil
}

func readWorkspaceFile(call *builtin.Call, input string) (string, error) {
	files, err := call.Job.Files()
	if err != nil {
		return "", err
	}
	inside, err := files.Resolve(call.With[input])
	if err != nil {
		return "", err
	}
	content, err := files.Read(inside, call.Limits.FileSize)
	if err != nil {
		return "", fmt.Errorf("reading %s %s: %w; check the path, and that actions/checkout comes first", input, call.With[input], err)
	}
	return string(content), nil
}

// valueAfter returns the second word of the first line that starts with one of the words.
func valueAfter(content string, words ...string) string {
	for line := range strings.Lines(content) {
		if fields := strings.Fields(line); len(fields) > 1 && slices.Contains(words, fields[0]) {
			return fields[1]
		}
	}
	return ""
}

// keepDependencies restores the folders of a toolchain, and saves them at the end of the job.
func (s cacheStore) keepDependencies(ctx context.Context, call *builtin.Call, prefix string, dirs, lockFiles []string) error {
	files, err := call.Job.Files()
	if err != nil {
		return err
	}
	if named := call.Lines("cache-dependency-path"); len(named) > 0 {
		lockFiles = named
	}
	hash, err := call.Job.HashFiles(lockFiles)
	// A folder that was granted from outside the job lasts anyway.
	dirs = slices.DeleteFunc(dirs, func(dir string) bool { _, err := files.Resolve(dir); return err != nil })
	if err != nil || hash == "" || len(dirs) == 0 {
		call.Logf("Nothing to cache for %s", strings.Join(lockFiles, ", "))
		return err
	}
	entry := cacheEntry{key: prefix + "-" + hash, paths: dirs}
	matched, err := s.restore(ctx, call, entry, nil, true)
	call.Outputs["cache-hit"] = strconv.FormatBool(matched != "")
	if err == nil && matched == "" {
		s.saveLater(call, entry)
	}
	return err
}
