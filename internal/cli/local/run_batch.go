package local

import (
	"bufio"
	"io"
	"sync"
	"time"
)

// batchDelay is too short to notice, and lets a busy step's lines share one system call.
const batchDelay = 10 * time.Millisecond

// batchWriter buffers lines and writes them out shortly afterwards.
type batchWriter struct {
	mu      sync.Mutex
	buffer  *bufio.Writer
	pending bool
}

func newBatchWriter(w io.Writer) *batchWriter {
	return &batchWriter{buffer: bufio.NewWriterSize(w, 64<<10)}
}

func (b *batchWriter) write(parts ...string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, part := range parts {
		_, _ = b.buffer.WriteString(part) // a closed pipe must not stop a run halfway
	}
	if !b.pending {
		b.pending = true
		time.AfterFunc(batchDelay, b.flush)
	}
}

func (b *batchWriter) flush() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pending = false
	_ = b.buffer.Flush()
}
