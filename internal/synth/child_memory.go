package synth

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"time"

	"sluice.dev/sluice/internal/limits"
)

// killAbove watches a process until stop is called. It cannot watch itself: while
// one goroutine fills a huge allocation, Go may hold up all the others.
func killAbove(process *os.Process, limit limits.Size) (stop func() (killed bool)) {
	interval, measure := 10*time.Millisecond, memoryFromProc
	if runtime.GOOS != "linux" {
		interval, measure = 200*time.Millisecond, memoryFromPS
	}
	done, killed := make(chan struct{}), make(chan bool, 1)
	go func() {
		defer close(killed)
		for measure(process.Pid) <= limit {
			select {
			case <-done:
				return
			case <-time.After(interval):
			}
		}
		killed <- process.Kill() == nil
	}()
	return func() bool {
		close(done)
		return <-killed
	}
}

// memoryFromProc leaves out the program's file, which all of its processes share. A process that has ended has 0.
func memoryFromProc(pid int) limits.Size {
	var mapped, resident, shared int
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	_, _ = fmt.Sscan(string(text), &mapped, &resident, &shared)
	return limits.Size((resident - shared) * os.Getpagesize())
}

func memoryFromPS(pid int) limits.Size {
	var resident int
	text, _ := exec.Command("/bin/ps", "-o", "rss=", "-p", strconv.Itoa(pid)).Output()
	_, _ = fmt.Sscan(string(text), &resident)
	return limits.Size(resident) * limits.KiB
}
