package bench

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"sluice.dev/sluice/internal/testkit"
)

// contender is a whole process that runs the workflow, with the times that it took.
type contender struct {
	name  string
	argv  []string
	times []time.Duration
}

func (c *contender) medianMilliseconds() float64 {
	slices.Sort(c.times)
	return c.times[len(c.times)/2].Seconds() * 1000
}

// BenchmarkTenStepWorkflow times whole processes, in turns, so that a change
// in the machine's load affects all alike. Sluice has its sandbox on, and act
// runs on the host with none. The floor is ten starts of bash.
func BenchmarkTenStepWorkflow(b *testing.B) {
	const file = ".github/workflows/ten.yml"
	workflow := "on: push\njobs:\n  ten:\n    runs-on: ubuntu-latest\n    steps:\n"
	for step := range 10 {
		workflow += fmt.Sprintf("      - run: echo step $((%d + 1))\n", step)
	}
	repo := testkit.NewRepo(b)
	repo.Commit("first", testkit.Files{file: workflow})
	state := b.TempDir()
	env := append(os.Environ(), "SLUICE_DATA_DIR="+state+"/sluice", "SLUICE_ACTIONS_URL="+state, "XDG_CACHE_HOME="+state, "XDG_CONFIG_HOME="+state,
		"ACT_DISABLE_VERSION_CHECK=1")

	runtime := &contender{name: "runtime", argv: []string{testkit.Binary(b, "cmd/sluice-runtime"), "run", file}}
	full := &contender{name: "sluice", argv: []string{testkit.Binary(b, "cmd/sluice"), "run", file}}
	act := &contender{name: "act", argv: []string{testkit.Program(b, "act"), "push", "-W", file, "-P", "ubuntu-latest=-self-hosted",
		"--no-cache-server", "--action-offline-mode", "--container-daemon-socket", "-", "--artifact-server-addr", "127.0.0.1", "--cache-server-addr", "127.0.0.1"}}
	floor := &contender{name: "floor", argv: []string{"sh", "-c", "for n in 1 2 3 4 5 6 7 8 9 10; do bash -ec \"echo step $n\"; done"}}
	all := []*contender{runtime, full, act, floor}

	for b.Loop() {
		for _, c := range all {
			cmd := exec.Command(c.argv[0], c.argv[1:]...)
			cmd.Dir, cmd.Env = repo.Dir, env
			start := time.Now()
			output, err := cmd.CombinedOutput()
			c.times = append(c.times, time.Since(start))
			if err != nil || !strings.Contains(string(output), "step 10") || strings.Contains(string(output), "no sandbox") {
				b.Fatalf("%s: %v\n%s", c.name, err, output)
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	for _, c := range all {
		b.ReportMetric(c.medianMilliseconds(), c.name+"-ms")
	}
	for c, target := range map[*contender]float64{runtime: 3, full: 1} {
		ratio := act.medianMilliseconds() / c.medianMilliseconds()
		if b.ReportMetric(ratio, "act/"+c.name); ratio < target {
			b.Errorf("missed: %s is %.2f times as fast as act (%.1f ms against %.1f ms), and the target is %v",
				c.name, ratio, c.medianMilliseconds(), act.medianMilliseconds(), target)
		}
	}
}
