package sandbox

import "sync"

// fence is what the kernel is asked to enforce.
type fence struct {
	isolation Isolation
	// landlock is the version of Landlock's interface to use.
	landlock int
}

// choice is the strongest fence that the host offers. It is made once, by the
// first job whose sandbox starts, or else by a trial when something needs to know.
type choice struct {
	made  sync.Once
	fence fence
	// reason says why the fence is not the strongest kind.
	reason string
}

func (s *Sandbox) choose() *choice {
	s.made.Do(s.chooseByTrial)
	return s.choice
}

func (s *Sandbox) chooseByTrial() {
	if s.Off() {
		s.fence, s.reason = fence{isolation: None}, "--sandbox=off was given"
		return
	}
	s.fence, s.reason = strongestFence(s.options.Mode)
	if s.fence.isolation == None && s.options.Unfenced != nil {
		s.options.Unfenced(s.reason)
	}
}

// Isolation tells which kind of sandbox commands get. With None they still
// run, so a caller that executes other people's code must check first.
func (s *Sandbox) Isolation() Isolation { return s.choose().fence.isolation }

// Reason says why the isolation is not the strongest kind, or is empty.
func (s *Sandbox) Reason() string { return s.choose().reason }

// Off tells whether the user asked for no isolation.
func (s *Sandbox) Off() bool { return s.options.Mode == Off }
