package yamlfile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Severity says whether a problem stops the work. The empty value counts as Error.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Position is a place in a file. Both numbers count from 1, columns in characters; 0 is unknown.
type Position struct {
	Line   int
	Column int
}

// Problem is one thing that is wrong with a file.
type Problem struct {
	File     string   `json:"file"`
	Line     int      `json:"line,omitempty"`
	Column   int      `json:"column,omitempty"`
	Severity Severity `json:"severity"`
	Message  string   `json:"message"`
	Remedy   string   `json:"remedy,omitempty"`
}

// NewProblem returns an error at a position.
func NewProblem(file string, at Position, message, remedy string) Problem {
	return Problem{File: file, Line: at.Line, Column: at.Column, Severity: Error, Message: message, Remedy: remedy}
}

// AsWarning returns the problem as a warning.
func (p Problem) AsWarning() Problem {
	p.Severity = Warning
	return p
}

// Place returns file:line:column, without the parts that are unknown.
func (p Problem) Place() string {
	switch {
	case p.Line == 0:
		return p.File
	case p.Column == 0:
		return fmt.Sprintf("%s:%d", p.File, p.Line)
	default:
		return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
	}
}

// String returns "file:line:column: message; remedy".
func (p Problem) String() string {
	text := p.Message
	if p.Severity == Warning {
		text = "warning: " + text
	}
	if p.Remedy != "" {
		text += "; " + p.Remedy
	}
	if place := p.Place(); place != "" {
		text = place + ": " + text
	}
	return text
}

// Problems is a list of problems, and an error that prints one on each line.
// Return it through Err, since an empty list is not a nil error.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// Errors returns the problems that stop the work.
func (ps Problems) Errors() Problems {
	return slices.DeleteFunc(slices.Clone(ps), func(p Problem) bool { return p.Severity == Warning })
}

// Warnings returns the problems that do not stop the work.
func (ps Problems) Warnings() Problems {
	return slices.DeleteFunc(slices.Clone(ps), func(p Problem) bool { return p.Severity != Warning })
}

// Err returns the errors among the problems, or nil when there are only warnings.
func (ps Problems) Err() error {
	if errs := ps.Errors(); len(errs) > 0 {
		return errs
	}
	return nil
}

// Sorted returns the problems by file and position, each once.
func (ps Problems) Sorted() Problems {
	sorted := slices.Clone(ps)
	slices.SortFunc(sorted, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line),
			cmp.Compare(a.Column, b.Column), cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(sorted)
}

// AsProblems returns the problems that err holds. Any other error becomes one problem of the file.
func AsProblems(file string, err error) Problems {
	if err == nil {
		return nil
	}
	if problems, ok := errors.AsType[Problems](err); ok {
		return problems
	}
	return failure(file, Position{}, err.Error(), "")
}

func failure(file string, at Position, message, remedy string) Problems {
	return Problems{NewProblem(file, at, message, remedy)}
}
