//go:build !linux

package ballast

func preferHugePages() {}

// ShunHugePages has nothing to take back here.
func ShunHugePages() {}
