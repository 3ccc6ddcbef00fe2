// Package headstart has `run` examine the host on a second core while the
// program's packages are still being initialised.
//
// Go initialises packages in the order of their paths, as their imports allow.
// Most of that work waits for net/http, so nothing imported here may need it.
package headstart

import (
	"os"

	"sluice.dev/sluice/internal/sandbox"
)

func init() {
	if len(os.Args) > 1 && os.Args[1] == "run" {
		sandbox.Anticipate()
	}
}
