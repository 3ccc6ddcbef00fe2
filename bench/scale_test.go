package bench

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sluice.dev/sluice/internal/flow/flowtest"
	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/measure"
	"sluice.dev/sluice/internal/testkit/sluicetest"
)

// tenfold does some work at its usual size and at ten times that, in turns. Neither time nor memory may grow faster.
func tenfold(b *testing.B, usual int, work func(size int) (took time.Duration, memoryMB float64)) {
	const factor = 10
	var times, memory [2]measure.Samples
	for b.Loop() {
		for i, size := range []int{usual, factor * usual} {
			took, peak := work(size)
			times[i].Add(took)
			memory[i] = append(memory[i], peak)
		}
	}
	for i, name := range []string{"usual", "tenfold"} {
		measure.Report(b, name+"-ms", times[i])
		measure.Report(b, name+"-MB", memory[i])
	}
	measure.AtMost(b, "x-time", times[1].Over(times[0]), factor)
	measure.AtMost(b, "x-memory", memory[1].Over(memory[0]), factor)
}

// BenchmarkScaleFiles delivers the example with 2,000 and 20,000 more files, and then a change to one of
// them: snapshot, fetch, a build's checkout, rendering and a gate. The memory is the control plane's peak meanwhile.
func BenchmarkScaleFiles(b *testing.B) {
	tenfold(b, 2000, func(count int) (time.Duration, float64) {
		cli := sluicetest.New(b)
		defer os.RemoveAll(cli.Dir)
		defer os.RemoveAll(string(cli.DataDir))
		testkit.Must(b, os.CopyFS(cli.Dir, os.DirFS(filepath.Join(testkit.Root(), "examples", "greeter"))))
		files := testkit.Files{}
		for i := range count {
			files[fmt.Sprintf("app/%d/%d/%d.txt", i/400, i/20, i)] = strings.Repeat(fmt.Sprintln("a line of file", i), 50)
		}
		testkit.WriteFiles(b, cli.Dir, files)
		cli.Env = []string{"GOGC="}
		plane := cli.Up()
		defer plane.Kill()
		forgetPeak(b, plane.PID())
		began := time.Now()
		cli.Expect(0, []string{"deliver", "."}, "Hello, World!")
		testkit.WriteFiles(b, cli.Dir, testkit.Files{"app/0/0/0.txt": "changed"})
		cli.Expect(0, []string{"deliver", "."}, "greeter-2")
		return time.Since(began), measure.PeakMB(b, plane.PID())
	})
}

// BenchmarkScaleObjects takes one Composition of 1,000 and of 10,000 objects to Ready, each on a new control plane.
func BenchmarkScaleObjects(b *testing.B) {
	b.Setenv("GOGC", "")
	tenfold(b, 1000, func(count int) (time.Duration, float64) {
		c := newComposer(b)
		defer c.plane.Kill()
		set := c.commit("app", 1, count)
		forgetPeak(b, c.plane.PID())
		return c.deploy("default", set), measure.PeakMB(b, c.plane.PID())
	})
}

// forgetPeak waits until a control plane has returned the memory of its start, which would hide that of any work.
func forgetPeak(b *testing.B, pid int) {
	testkit.Eventually(b, func() error {
		before := measure.ResidentMB(b, pid)
		time.Sleep(time.Second)
		if now := measure.ResidentMB(b, pid); now > 0.75*measure.PeakMB(b, pid) || now < before-1 {
			return fmt.Errorf("it has not settled, and holds %.0f MB", now)
		}
		return nil
	})
	testkit.Must(b, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0))
}

// BenchmarkScaleInstances takes 10,000 and 100,000 instances through their life:
// they start and wait, the server is killed and starts again, they are listed, and one event ends them all.
func BenchmarkScaleInstances(b *testing.B) {
	const connections = 250
	dir := testkit.WriteFiles(b, b.TempDir(), testkit.Files{"w.sw.yaml": waitingFlow})
	testkit.Binary(b, "cmd/sluice-runtime")
	tenfold(b, 10_000, func(count int) (time.Duration, float64) {
		data := b.TempDir()
		defer os.RemoveAll(data)
		began := time.Now()
		server := flowtest.Serve(b, nil, dir, "--data-dir", data)
		postMany(b, server.URL, connections, count/connections)
		peak := measure.PeakMB(b, server.PID())
		server.Kill()

		server = flowtest.Serve(b, nil, dir, "--data-dir", data)
		defer server.Kill()
		expectWaiting := func(want int) {
			if got := strings.Count(server.Do("GET /w", "").Is(http.StatusOK).Text, `"id"`); got != want {
				b.Fatalf("%d instances wait, want %d", got, want)
			}
		}
		expectWaiting(count)
		server.Send("paid", `{}`)
		expectWaiting(0)
		return time.Since(began), max(peak, measure.PeakMB(b, server.PID()))
	})
}
