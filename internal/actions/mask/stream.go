package mask

import (
	"regexp"
	"slices"
	"strings"
)

// minHeld is how much of a secret's start must end a line before the line is
// held back. Holding for less would delay ordinary lines of a live log.
const minHeld = 4

var colour = regexp.MustCompile("\x1b\\[[0-9;]*[mK]")

// Stream masks a sequence of lines, and so also finds a secret that a program
// wrapped over several. It is not safe for concurrent use.
type Stream struct {
	set  *Set
	emit func(line string)
	// end is the position after the last line, not counting line endings.
	end int
	// tail is the longest end of the text so far that could start a secret.
	tail  string
	held  []heldLine
	spans []span
}

type heldLine struct {
	text  string
	start int
}

// NewStream returns a Stream that hands masked lines to emit.
func NewStream(set *Set, emit func(line string)) *Stream { return &Stream{set: set, emit: emit} }

// Line takes the next line, without its ending.
func (s *Stream) Line(line string) {
	forms := s.set.snapshot()
	if len(forms) == 0 {
		s.emit(line)
		return
	}
	if strings.Contains(line, "\x1b") {
		// A highlighted match would split a secret, and a viewer would join it again.
		line = colour.ReplaceAllString(line, "")
	}
	text := s.tail + line
	s.spans = append(s.spans, find(text, s.end-len(s.tail), forms)...)
	s.held = append(s.held, heldLine{text: line, start: s.end})
	s.end += len(line)
	s.tail = openEnd(text, forms)
	if len(s.tail) < minHeld || line == "" {
		s.Flush()
	} else {
		s.release(s.end - len(s.tail))
	}
}

// Flush emits the lines that are held back.
func (s *Stream) Flush() { s.release(s.end) }

// release emits the held lines that end at or before a position.
func (s *Stream) release(position int) {
	for len(s.held) > 0 {
		line := s.held[0]
		end := line.start + len(line.text)
		if end > position {
			return
		}
		s.emit(hide(line.text, line.start, s.spans))
		s.held = s.held[1:]
		s.spans = slices.DeleteFunc(s.spans, func(covered span) bool { return covered.end <= end })
	}
}

// openEnd returns the longest end of text that is the start, but not the whole, of a form.
func openEnd(text string, forms []string) string {
	longest := 0
	for _, form := range forms {
		for length := min(len(form)-1, len(text), maxOverlapped); length > longest; length-- {
			if end := text[len(text)-length:]; end[0] == form[0] && strings.HasPrefix(form, end) {
				longest = length
			}
		}
	}
	return text[len(text)-longest:]
}
