//go:build pins

// Package pins keeps modules in go.mod that nothing imports. k8s.io/kubernetes
// names its staging modules at v0.0.0, so without a real version here
// `go list -m all` fails.
package pins

import (
	_ "k8s.io/cri-streaming/pkg/streaming"
	_ "k8s.io/sample-apiserver/pkg/apis/wardle"
)
