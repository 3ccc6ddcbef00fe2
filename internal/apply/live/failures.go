package live

import (
	"errors"
	"net"
	"sync"

	"sluice.dev/sluice/internal/plan"
)

// failures remembers, for one round of work, the errors that every further
// object would meet too. Without it a missing kind would cost a request for
// each object, and a silent server a timeout for each.
type failures struct {
	mu     sync.Mutex
	silent error
	// kinds is keyed by a Ref with no name.
	kinds map[plan.Ref]error
}

func (f *failures) recall(ref plan.Ref) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if ref.Name = ""; f.silent == nil {
		return f.kinds[ref]
	}
	return f.silent
}

// ofKind records an error that holds for the object's whole kind in its namespace, and returns it.
func (f *failures) ofKind(ref plan.Ref, err error) error {
	f.mu.Lock()
	if f.kinds == nil {
		f.kinds = map[plan.Ref]error{}
	}
	ref.Name = ""
	f.kinds[ref] = err
	f.mu.Unlock()
	return f.ofRequest(err)
}

// ofRequest records err if it shows that the server does not answer, and returns it.
func (f *failures) ofRequest(err error) error {
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.silent = err
	}
	return err
}

func (f *failures) reset() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.silent, f.kinds = nil, nil
}
