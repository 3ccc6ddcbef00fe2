package composition

import (
	"container/list"
	"sync"

	"k8s.io/apimachinery/pkg/types"
)

// turnstile lets a few Compositions in at a time, in the order in which they
// asked. Nobody blocks: one whose turn has come is woken.
type turnstile struct {
	capacity int
	wake     func(types.NamespacedName)

	mu      sync.Mutex
	inside  map[types.NamespacedName]bool
	line    list.List
	waiting map[types.NamespacedName]*list.Element
}

func newTurnstile(capacity int, wake func(types.NamespacedName)) *turnstile {
	return &turnstile{
		capacity: capacity, wake: wake,
		inside: map[types.NamespacedName]bool{}, waiting: map[types.NamespacedName]*list.Element{},
	}
}

// enter reports whether key is inside, and otherwise keeps its place in the line.
func (t *turnstile) enter(key types.NamespacedName) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.inside[key]:
	case len(t.inside) < t.capacity:
		t.inside[key] = true
	case t.waiting[key] == nil:
		t.waiting[key] = t.line.PushBack(key)
	}
	return t.inside[key]
}

// leave gives up key's place, inside or in the line.
func (t *turnstile) leave(key types.NamespacedName) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if place := t.waiting[key]; place != nil {
		t.line.Remove(place)
		delete(t.waiting, key)
	}
	delete(t.inside, key)
	if len(t.inside) < t.capacity && t.line.Len() > 0 {
		next := t.line.Remove(t.line.Front()).(types.NamespacedName)
		delete(t.waiting, next)
		t.inside[next] = true
		t.wake(next)
	}
}
