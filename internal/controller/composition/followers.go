package composition

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// followers records who waits for which Composition to change. A follower
// registers before it looks, is woken once, and registers again if it still waits.
type followers struct {
	mu sync.Mutex
	of map[types.NamespacedName]sets.Set[types.NamespacedName]
}

func newFollowers() *followers {
	return &followers{of: map[types.NamespacedName]sets.Set[types.NamespacedName]{}}
}

func (f *followers) add(followed, follower types.NamespacedName) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.of[followed] == nil {
		f.of[followed] = sets.New[types.NamespacedName]()
	}
	f.of[followed].Insert(follower)
}

func (f *followers) take(changed types.NamespacedName) sets.Set[types.NamespacedName] {
	f.mu.Lock()
	defer f.mu.Unlock()
	waiting := f.of[changed]
	delete(f.of, changed)
	return waiting
}

func (f *followers) forget(follower types.NamespacedName) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for followed, waiting := range f.of {
		if waiting.Delete(follower).Len() == 0 {
			delete(f.of, followed)
		}
	}
}
