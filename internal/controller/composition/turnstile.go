package composition

import (
	"container/list"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// turnstile lets a few Compositions in at a time, in the order in which they
// asked. One whose turn has come is woken.
type turnstile struct {
	capacity int
	wake     func(types.NamespacedName)

	mu      sync.Mutex
	inside  map[types.NamespacedName]bool
	line    list.List
	waiting map[types.NamespacedName]*list.Element
}

// waiter is a Composition in the line. admitted is closed when its turn comes.
type waiter struct {
	key      types.NamespacedName
	admitted chan struct{}
}

func newTurnstile(capacity int, wake func(types.NamespacedName)) *turnstile {
	return &turnstile{
		capacity: capacity, wake: wake,
		inside: map[types.NamespacedName]bool{}, waiting: map[types.NamespacedName]*list.Element{},
	}
}

// enter reports whether key is inside, and otherwise keeps its place in the line.
func (t *turnstile) enter(key types.NamespacedName) bool {
	admitted, _ := t.ask(key)
	return admitted == nil
}

// enterWithin is enter for one who can spare a moment. It waits only on joining a short line.
func (t *turnstile) enterWithin(key types.NamespacedName, wait time.Duration) bool {
	admitted, soon := t.ask(key)
	if soon {
		select {
		case <-admitted:
			return true
		case <-time.After(wait):
		}
	}
	return admitted == nil
}

// ask returns nil for one who is inside.
func (t *turnstile) ask(key types.NamespacedName) (admitted <-chan struct{}, soon bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.inside[key] || len(t.inside) < t.capacity {
		t.inside[key] = true
		return nil, false
	}
	if t.waiting[key] == nil {
		t.waiting[key] = t.line.PushBack(waiter{key, make(chan struct{})})
		soon = t.line.Len() <= t.capacity
	}
	return t.waiting[key].Value.(waiter).admitted, soon
}

// leave gives up key's place, inside or in the line.
func (t *turnstile) leave(key types.NamespacedName) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if element := t.waiting[key]; element != nil {
		t.line.Remove(element)
		delete(t.waiting, key)
	}
	delete(t.inside, key)
	if len(t.inside) < t.capacity && t.line.Len() > 0 {
		next := t.line.Remove(t.line.Front()).(waiter)
		delete(t.waiting, next.key)
		t.inside[next.key] = true
		close(next.admitted)
		t.wake(next.key)
	}
}
