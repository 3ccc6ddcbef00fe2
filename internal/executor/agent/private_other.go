//go:build !linux

package agent

import "errors"

func keepPrivate() error { return errors.New("the pod agent runs only on Linux") }
