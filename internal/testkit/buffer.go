package testkit

import (
	"bytes"
	"sync"
)

// Buffer collects output that a test reads while it is being written.
type Buffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

// Tail returns at most the last size bytes.
func (b *Buffer) Tail(size int) string {
	text := b.String()
	return text[max(0, len(text)-size):]
}
