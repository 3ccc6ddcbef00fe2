//go:build !linux || !(amd64 || arm64)

package sandbox

import "runtime"

func strongestFence(Mode) (fence, string) {
	return fence{isolation: None}, "isolation needs Linux on amd64 or arm64, and this is " + runtime.GOOS + " on " + runtime.GOARCH
}

func (s *Sandbox) start(l *launch) (process, error) {
	s.choose()
	return startUnconfined(l)
}

func (s *Sandbox) newJob(Space) jobProcesses {
	s.choose()
	return newUnconfinedJob()
}
