package agent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"
)

const (
	// heartbeat is how soon a silent task hears that it is cancelled.
	heartbeat = 500 * time.Millisecond
	// usualBatch is exceeded only for a longer event.
	usualBatch = 1 << 20
	batchLimit = 10 * time.Second
)

// journal holds every event in a file, so that a long log does not count against the pod's memory.
type journal struct {
	file  *os.File
	grown chan struct{}

	mu      sync.Mutex
	size    int64
	failure error
}

func (j *journal) add(event Event) {
	line, err := json.Marshal(event)
	j.mu.Lock()
	defer j.mu.Unlock()
	if err == nil && j.failure == nil {
		var written int
		written, err = j.file.Write(append(line, '\n'))
		j.size += int64(written)
	}
	j.failure = cmp.Or(j.failure, err)
	select {
	case j.grown <- struct{}{}:
	default:
	}
}

// batch returns whole events from an offset on.
func (j *journal) batch(from int64) ([]byte, error) {
	j.mu.Lock()
	left, err := max(j.size-from, 0), j.failure
	j.mu.Unlock()
	if err != nil || left == 0 {
		return nil, err
	}
	for _, most := range []int64{usualBatch, int64(MaxBatch)} {
		chunk := make([]byte, min(left, most))
		if _, err := j.file.ReadAt(chunk, from); err != nil {
			return nil, err
		}
		if end := bytes.LastIndexByte(chunk, '\n'); end >= 0 {
			return chunk[:end+1], nil
		}
	}
	return nil, errors.New("an event is too long to report")
}

// report sends events until ctx ends. It goes on after the last one, since the
// controller may die before it has stored the result; it deletes the pod once it has.
func (a *agent) report(ctx context.Context, cancel context.CancelCauseFunc) error {
	var last Receipt
	for {
		batch, err := a.journal.batch(last.Next)
		if err != nil {
			return err
		}
		var receipt Receipt
		err = a.link.do(ctx, request{
			method: http.MethodPost, path: EventsPath + "?listener=" + last.Listener + "&from=" + strconv.FormatInt(last.Next, 10),
			body: io.NewSectionReader(bytes.NewReader(batch), 0, int64(len(batch))), read: decodeInto(&receipt), limit: batchLimit,
		})
		if err == nil && receipt.Listener != last.Listener {
			err = a.artifacts.sendAgain(ctx)
		}
		if err != nil {
			return err
		}
		if receipt.Cancel != "" {
			cancel(errors.New(receipt.Cancel))
		}
		idle := len(batch) == 0 && receipt.Listener == last.Listener
		if last = receipt; idle {
			select {
			case <-a.journal.grown:
			case <-time.After(heartbeat):
			case <-ctx.Done():
			}
		}
	}
}

// stream is a program's output as events.
type stream func(chunk []byte)

func (s stream) Write(chunk []byte) (int, error) {
	s(chunk)
	return len(chunk), nil
}
