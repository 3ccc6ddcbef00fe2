// Package version says which build of Sluice this is.
package version

import (
	"runtime"
	"runtime/debug"
)

// stamped is set by the linker in release builds.
var stamped string

// Info describes the running program.
type Info struct {
	Version string `json:"version"`
	// Kubernetes is the version of the embedded API server, if one is linked in.
	Kubernetes string `json:"kubernetes,omitempty"`
	Go         string `json:"go"`
	Platform   string `json:"platform"`
}

// Get returns the stamped version, else the one that Go recorded, else "dev".
func Get() Info {
	info := Info{Version: stamped, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if build, ok := debug.ReadBuildInfo(); ok {
		if info.Version == "" && build.Main.Version != "(devel)" {
			info.Version = build.Main.Version
		}
		for _, module := range build.Deps {
			if module.Path == "k8s.io/kubernetes" {
				info.Kubernetes = module.Version
			}
		}
	}
	if info.Version == "" {
		info.Version = "dev"
	}
	return info
}
