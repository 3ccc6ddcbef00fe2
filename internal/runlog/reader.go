package runlog

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

// Query selects the lines of a log.
type Query struct {
	// Skip leaves out the first lines, so that a reader can carry on where it stopped.
	Skip int
	// Follow waits for more lines for as long as the current execution lasts.
	Follow bool
}

// Read gives each line to emit. The error wraps fs.ErrNotExist if the run has not begun a log.
func (s *Store) Read(ctx context.Context, id ID, query Query, emit func(Line) error) error {
	return s.read(ctx, id, query, emit, func() {})
}

// read calls caughtUp before each wait for more lines.
func (s *Store) read(ctx context.Context, id ID, query Query, emit func(Line) error, caughtUp func()) error {
	file, err := s.open(ctx, id)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	lines := &decoder{input: bufio.NewReader(file), streams: map[string]Stream{}, skip: query.Skip}
	for {
		// Asked before reading, so that lines written in between are not missed.
		grown := s.writer(id).growth()
		if err := lines.drain(emit); err != nil || !query.Follow || grown == nil {
			return err
		}
		caughtUp()
		select {
		case <-grown:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

type decoder struct {
	input   *bufio.Reader
	streams map[string]Stream
	skip    int
	// partial is the start of a line whose end has not been written yet.
	partial string
	begun   bool
}

func (d *decoder) drain(emit func(Line) error) error {
	for {
		text, err := d.input.ReadString('\n')
		if errors.Is(err, io.EOF) {
			d.partial += text
			return nil
		}
		if err != nil {
			return err
		}
		text, d.partial = d.partial+text, ""
		if err := d.decode(text, emit); err != nil {
			return err
		}
	}
}

// decode passes over a line that a crash left damaged.
func (d *decoder) decode(record string, emit func(Line) error) error {
	if !d.begun {
		if d.begun = true; record != formatLine {
			return fmt.Errorf("the log starts with %.40q, a format that this version of Sluice cannot read; upgrade Sluice", record)
		}
		return nil
	}
	number, text, whole := strings.Cut(strings.TrimSuffix(record, "\n"), " ")
	if number, declares := strings.CutPrefix(number, "="); declares {
		var stream Stream
		if json.Unmarshal([]byte(text), &stream) == nil {
			d.streams[number] = stream
		}
		return nil
	}
	stream, declared := d.streams[number]
	if !declared || !whole {
		return nil
	}
	if d.skip > 0 {
		d.skip--
		return nil
	}
	return emit(Line{Stream: stream, Text: text})
}
