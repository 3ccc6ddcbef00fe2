package command

import (
	"bytes"
	"unicode/utf8"
)

// Lines is a writer that cuts a program's output into lines, however it was
// divided into writes. A line ends at "\n", "\r\n" or "\r".
type Lines struct {
	// Max bounds the memory for one line. A longer one arrives in pieces.
	Max int
	// Emit receives each line. The later pieces of a long line are marked as
	// continued, so that text in the middle of a line is never taken for a command.
	Emit func(line string, continued bool)

	partial   []byte
	continued bool
	afterCR   bool
}

func (l *Lines) Write(chunk []byte) (int, error) {
	for rest := chunk; len(rest) > 0; {
		if l.afterCR && rest[0] == '\n' {
			rest = rest[1:]
		}
		end := bytes.IndexAny(rest, "\r\n")
		if l.afterCR = end >= 0 && rest[end] == '\r'; end < 0 {
			l.add(rest)
			break
		}
		l.add(rest[:end])
		l.endLine()
		rest = rest[end+1:]
	}
	return len(chunk), nil
}

// Flush emits a last line that has no ending.
func (l *Lines) Flush() {
	if len(l.partial) > 0 {
		l.endLine()
	}
}

func (l *Lines) add(text []byte) {
	l.partial = append(l.partial, text...)
	for len(l.partial) > l.Max {
		cut := l.Max
		for cut > max(l.Max-utf8.UTFMax, 1) && !utf8.RuneStart(l.partial[cut]) {
			cut--
		}
		l.Emit(string(l.partial[:cut]), l.continued)
		l.partial, l.continued = l.partial[cut:], true
	}
}

func (l *Lines) endLine() {
	l.Emit(string(l.partial), l.continued)
	l.partial, l.continued = l.partial[:0], false
}
