//go:build !linux

package ballast

func preferHugePages() {}
