package runlog

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"sluice.dev/sluice/internal/limits"
)

// flushDelay bounds both a follower's lag and what a crash can lose.
const flushDelay = 20 * time.Millisecond

// closingRoom is kept beyond a job's limit for the lines that explain how the job ended.
const closingRoom = 4 * limits.KiB

// Writer appends to one run's log. It is safe for concurrent use.
type Writer struct {
	store *Store
	id    ID
	file  *os.File
	// closed ends the copying to the archive.
	closed  chan struct{}
	copying sync.WaitGroup

	mu       sync.Mutex
	buffer   *bufio.Writer
	streams  map[Stream]string
	jobSizes map[string]limits.Size
	flushing *time.Timer
	// grown is closed when lines reach the file, and is nil once the writer is closed.
	grown chan struct{}
}

// Append opens a run's log for one execution. Lines of earlier executions stay.
func (s *Store) Append(id ID) (*Writer, error) {
	path, err := s.file(id)
	if err != nil {
		return nil, err
	}
	if err := s.restore(id, path); err != nil {
		return nil, fmt.Errorf("fetching the run's log: %w", err)
	}
	file, opening, err := openForAppend(path)
	if err != nil {
		return nil, fmt.Errorf("opening the run's log: %w", err)
	}
	w := &Writer{
		store: s, id: id, file: file, buffer: bufio.NewWriterSize(file, 32<<10),
		streams: map[Stream]string{}, jobSizes: map[string]limits.Size{}, grown: make(chan struct{}), closed: make(chan struct{}),
	}
	w.put(opening)
	if grown := w.grown; s.archive != nil {
		w.copying.Go(func() { w.copyAsItGrows(grown) })
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writers[id] = w
	return w, nil
}

// openForAppend also returns what must be written first: the format, or the end of a line that a crash cut short.
func openForAppend(path string) (file *os.File, opening string, err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, "", err
	}
	if file, err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err != nil {
		return nil, "", err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, "", errors.Join(err, file.Close())
	}
	if size := int(info.Size()); size < len(formatLine) {
		return file, formatLine[size:], nil
	}
	return file, "\n", nil
}

// Write adds text to the log. Past the size limit of the stream's job it adds one last line that says so.
func (w *Writer) Write(stream Stream, text string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	limit := w.store.jobSize + closingRoom
	if w.grown == nil || w.jobSizes[stream.Job] > limit {
		return
	}
	if w.jobSizes[stream.Job] += limits.Size(len(text) + 1); w.jobSizes[stream.Job] > limit {
		text = limits.Exceeded("the job's log", w.store.jobSize, limits.LogSizeFlag).Error()
	}
	prefix := w.prefix(stream)
	for line := range strings.SplitSeq(text, "\n") {
		w.put(prefix, line, "\n")
	}
	if w.flushing == nil {
		w.flushing = time.AfterFunc(flushDelay, w.flush)
	}
}

func (w *Writer) prefix(stream Stream) string {
	prefix, declared := w.streams[stream]
	if !declared {
		prefix = strconv.Itoa(len(w.streams)) + " "
		w.streams[stream] = prefix
		declaration, _ := json.Marshal(stream) // strings and numbers always encode
		w.put("=", prefix, string(declaration), "\n")
	}
	return prefix
}

func (w *Writer) put(parts ...string) {
	for _, part := range parts {
		_, _ = w.buffer.WriteString(part) // the buffer keeps its first error for Close
	}
}

func (w *Writer) flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.grown == nil {
		return
	}
	_ = w.buffer.Flush() // as in put
	close(w.grown)
	w.flushing, w.grown = nil, make(chan struct{})
}

// growth returns a channel that is closed when the file has grown, or nil when it never will.
func (w *Writer) growth() <-chan struct{} {
	if w == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.grown
}

// Close ends the execution's log, and with it all following. It reports any line that could not be stored.
func (w *Writer) Close() error {
	w.mu.Lock()
	err := errors.Join(w.buffer.Flush(), w.file.Close())
	close(w.grown)
	w.grown = nil
	w.mu.Unlock()
	close(w.closed)
	w.copying.Wait() // so that no earlier copy lands on the last
	err = errors.Join(err, w.store.retire(w.id, w.file.Name()))

	w.store.mu.Lock()
	defer w.store.mu.Unlock()
	delete(w.store.writers, w.id)
	if err != nil {
		return fmt.Errorf("storing the run's log: %w", err)
	}
	return nil
}
