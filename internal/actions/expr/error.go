package expr

import (
	"fmt"
	"unicode/utf8"
)

// Stage is the part of the work that found an error.
type Stage string

// The stages, in the order in which they run.
const (
	Lexing     Stage = "lexing"
	Parsing    Stage = "parsing"
	Evaluation Stage = "evaluation"
)

// Error is a fault in an expression, with its place.
type Error struct {
	Stage Stage
	// Offset counts bytes into Source, the text that was handed to the parser.
	Offset  int
	Source  string
	Message string
}

func (e *Error) Error() string {
	const shown = 200
	source := e.Source
	if utf8.RuneCountInString(source) > shown {
		source = string([]rune(source)[:shown]) + "..."
	}
	position := utf8.RuneCountInString(e.Source[:e.Offset]) + 1
	return fmt.Sprintf("%s error at position %d of %q: %s", e.Stage, position, source, e.Message)
}

func errorAt(stage Stage, source string, offset int, format string, args ...any) error {
	return &Error{Stage: stage, Source: source, Offset: offset, Message: fmt.Sprintf(format, args...)}
}
