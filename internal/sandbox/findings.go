package sandbox

import (
	"sync"
	"sync/atomic"
)

// findings are the slow questions about the host, which no option changes. Each is answered once.
type findings struct {
	homes           func() []string
	toolchains      func() toolchains
	privateSettings func() []string
	// automatic is the fence of the mode Auto, and why it is not the strongest.
	automatic func() (fence, string)
}

func newFindings() *findings {
	f := &findings{
		homes:           sync.OnceValue(homeFolders),
		privateSettings: sync.OnceValue(privateSettings),
		automatic:       sync.OnceValues(func() (fence, string) { return strongestFence(Auto) }),
	}
	f.toolchains = sync.OnceValue(func() toolchains { return findToolchains(f.homes()) })
	return f
}

var anticipated atomic.Pointer[findings]

// Anticipate begins, in the background, the slow part of the next call of New.
func Anticipate() {
	f := newFindings()
	anticipated.Store(f)
	go func() {
		f.toolchains()
		f.privateSettings()
	}()
	go f.automatic()
}

func takeFindings() *findings {
	if f := anticipated.Swap(nil); f != nil {
		return f
	}
	return newFindings()
}
