// Package headstart has `run` examine the host on a second core while the
// program's packages are still being initialised.
//
// Go initialises packages in the order of their paths, as their imports allow.
// Most of that work waits for unicode, so nothing imported here may need it.
package headstart

import (
	"os"

	_ "sluice.dev/sluice/internal/cli/ballast" // its collection would have to wait for our work
	"sluice.dev/sluice/internal/sandbox/settings"
)

func init() {
	if len(os.Args) > 1 && os.Args[1] == "run" {
		settings.Anticipate()
	}
}
