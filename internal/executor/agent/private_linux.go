package agent

import "golang.org/x/sys/unix"

// keepPrivate stops steps, which run as the same user, from reading the token out of /proc.
func keepPrivate() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }
