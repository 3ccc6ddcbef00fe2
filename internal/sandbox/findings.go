package sandbox

import (
	"sync"
	"sync/atomic"

	"sluice.dev/sluice/internal/sandbox/settings"
)

// findings answer the slow questions about the host, which no option changes.
type findings struct {
	resolver        resolver
	homes           []string
	toolchains      toolchains
	privateSettings []string
}

func examineHost() findings {
	examined := settings.Examine()
	found := findings{resolver: resolver{}}
	found.homes = homeFolders(found.resolver)
	found.toolchains = findToolchains(found.resolver, found.homes)
	found.toolchains.addLinkedPrograms(examined().Alternatives)
	found.privateSettings = examined().Private
	return found
}

var anticipated atomic.Pointer[func() findings]

// A program that asked for a head start on the settings gets one on the rest, now that its packages are ready.
func init() {
	if settings.Anticipated() {
		begun := sync.OnceValue(examineHost)
		anticipated.Store(&begun)
		go begun()
	}
}

func takeFindings() findings {
	if begun := anticipated.Swap(nil); begun != nil {
		return (*begun)()
	}
	return examineHost()
}
