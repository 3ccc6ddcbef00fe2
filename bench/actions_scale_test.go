package bench

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/measure"
)

// BenchmarkScaleJobs runs ten chains of jobs, each of which reads the output of the one before.
func BenchmarkScaleJobs(b *testing.B) {
	workflowGrowth(b, 20, func(count int) (jobs string, ids []string) {
		var text strings.Builder
		for job := range count {
			needs, earlier := "", ""
			if job >= 10 {
				needs, earlier = fmt.Sprint("j", job-10), fmt.Sprintf("${{ needs.j%d.outputs.n }}", job-10)
			}
			fmt.Fprintf(&text, `  j%d:
    runs-on: linux
    needs: [%s]
    outputs: {n: '${{ steps.s.outputs.n }}'}
    steps:
      - id: s
        run: echo n=$((%s + 1)) >>$GITHUB_OUTPUT; echo work
`, job, needs, earlier)
			ids = append(ids, fmt.Sprint("j", job))
		}
		return strings.ReplaceAll(text.String(), "    needs: []\n", ""), ids
	})
}

// BenchmarkScaleLogLines has each line searched for commands and for a secret.
func BenchmarkScaleLogLines(b *testing.B) {
	workflowGrowth(b, 100_000, func(count int) (jobs string, ids []string) {
		return fmt.Sprintf(`  talk:
    runs-on: linux
    steps:
      - run: seq -f 'work on item %%.0f of the build' %d
`, count), []string{"talk"}
	})
}

// workflowGrowth takes jobs that print a line for each unit of work.
func workflowGrowth(b *testing.B, usual int, jobsFor func(count int) (jobs string, ids []string)) {
	program := testkit.Binary(b, "cmd/sluice-runtime")
	tenfold(b, usual, func(count int) (time.Duration, float64) {
		jobs, ids := jobsFor(count)
		return runToTheEnd(b, program, jobs, ids, count)
	})
}

// runToTheEnd adds a last job that waits, so that the process is still there to be asked for its peak.
func runToTheEnd(b *testing.B, program, jobs string, ids []string, wantLines int) (took time.Duration, peakMB float64) {
	dir := b.TempDir()
	gate := filepath.Join(dir, "gate")
	testkit.Must(b, syscall.Mkfifo(gate, 0o600))
	testkit.WriteFiles(b, dir, testkit.Files{"w.yml": fmt.Sprintf(
		"on: push\njobs:\n%s  last:\n    runs-on: linux\n    needs: [%s]\n    steps:\n      - run: echo waiting; cat %s\n", jobs, strings.Join(ids, ", "), gate)})
	cmd := exec.Command(program, "run", "w.yml", "--data-dir", b.TempDir(), "--sandbox-read", dir, "--secret", "TOKEN=not-in-the-log")
	var progress testkit.Buffer
	cmd.Dir, cmd.Stderr = dir, &progress
	output, err := cmd.StdoutPipe()
	testkit.Must(b, err)
	began := time.Now()
	testkit.Must(b, cmd.Start())
	lines := 0
	for scanner := bufio.NewScanner(output); scanner.Scan(); {
		switch line := scanner.Text(); {
		case strings.Contains(line, "] | work"):
			lines++
		case line == "[last] | waiting":
			peakMB = measure.PeakMB(b, cmd.Process.Pid)
			testkit.Must(b, os.WriteFile(gate, nil, 0))
		}
	}
	if err := cmd.Wait(); err != nil || lines != wantLines || peakMB == 0 {
		b.Fatalf("got %d lines of %d: %v\n%.4000s", lines, wantLines, err, progress.String())
	}
	return time.Since(began), peakMB
}
