// Package actions runs GitHub Actions workflows as builds and as gates.
package actions

import (
	"sluice.dev/sluice/internal/actions/builtin"
	"sluice.dev/sluice/internal/actions/report"
)

// What callers need from the packages below this one.
type (
	// Result is a finished run.
	Result = report.Run
	// Observer follows a run's jobs, steps and log lines.
	Observer = report.Observer
	// Builtin is an action that runs in process.
	Builtin = builtin.Action
)
