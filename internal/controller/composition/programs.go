package composition

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/apply"
	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/plan"
)

// programs holds the plans that are in use, compiled. Compositions read each
// other's, to tell who wants an object.
type programs struct {
	store  *plan.Store
	limits limits.Limits

	mu      sync.Mutex
	shelves map[types.UID]*shelf
}

// shelf is one Composition's plans, by digest.
type shelf struct {
	key      types.NamespacedName
	programs map[string]*apply.Program
	// doubted is set when one of their Secrets has been deleted.
	doubted bool
	preview preview
}

// preview is the objects that a Composition would have at a revision that it has not reached.
type preview struct {
	generation int64
	revision   string
	// objects is nil if rendering failed; it is not tried again before retryAt.
	objects sets.Set[plan.ID]
	retryAt time.Time
	pause   time.Duration
}

func newPrograms(store *plan.Store, limits limits.Limits) *programs {
	return &programs{store: store, limits: limits, shelves: map[types.UID]*shelf{}}
}

// with runs use on the owner's shelf, under the lock.
func (ps *programs) with(owner apply.Owner, use func(*shelf)) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.shelves[owner.UID] == nil {
		ps.shelves[owner.UID] = &shelf{key: owner.NamespacedName, programs: map[string]*apply.Program{}}
	}
	use(ps.shelves[owner.UID])
}

// load returns an error that wraps plan.ErrLost if the plan cannot be had.
func (ps *programs) load(ctx context.Context, owner apply.Owner, ref v1.PlanRef) (program *apply.Program, err error) {
	if ps.with(owner, func(s *shelf) { program = s.programs[ref.Digest] }); program != nil {
		return program, nil
	}
	stored, err := ps.store.Load(ctx, owner.Namespace, ref)
	if err != nil {
		return nil, err
	}
	if stored.Composition != owner.UID {
		return nil, fmt.Errorf("plan %s is another Composition's: %w", ref.Name, plan.ErrLost)
	}
	return ps.add(owner, stored)
}

func (ps *programs) save(ctx context.Context, composition *v1.Composition, sealed *plan.Plan) (*apply.Program, error) {
	if _, err := ps.store.Save(ctx, composition, sealed); err != nil {
		return nil, err
	}
	return ps.add(apply.OwnerOf(composition), sealed)
}

func (ps *programs) add(owner apply.Owner, sealed *plan.Plan) (*apply.Program, error) {
	program, err := apply.Compile(sealed, ps.limits.EvaluationTime)
	if err != nil {
		return nil, err
	}
	ps.with(owner, func(s *shelf) {
		if known := s.programs[sealed.Digest()]; known != nil {
			program = known
		}
		s.programs[sealed.Digest()] = program
	})
	return program, nil
}

// keep drops the owner's other plans from memory.
func (ps *programs) keep(owner apply.Owner, digests ...string) {
	ps.with(owner, func(s *shelf) {
		maps.DeleteFunc(s.programs, func(digest string, _ *apply.Program) bool { return !slices.Contains(digests, digest) })
	})
}

func (ps *programs) forget(owner apply.Owner) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	delete(ps.shelves, owner.UID)
}

// doubt notes that a Secret was deleted. If a plan in use needed it, it returns that plan's Composition.
func (ps *programs) doubt(uid types.UID, secret string) (types.NamespacedName, bool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if s := ps.shelves[uid]; s != nil {
		for _, program := range s.programs {
			if strings.HasPrefix(secret, program.Ref().Name) {
				s.doubted = true
				return s.key, true
			}
		}
	}
	return types.NamespacedName{}, false
}

// restore stores the plans in use again if any was deleted. That keeps the very
// plan that was allowed, which a new synthesis might not give.
func (ps *programs) restore(ctx context.Context, composition *v1.Composition) error {
	owner := apply.OwnerOf(composition)
	var doubted []*apply.Program
	ps.with(owner, func(s *shelf) {
		if s.doubted {
			doubted, s.doubted = slices.Collect(maps.Values(s.programs)), false
		}
	})
	for _, program := range doubted {
		if _, err := ps.store.Save(ctx, composition, program.Plan); err != nil {
			ps.with(owner, func(s *shelf) { s.doubted = true })
			return err
		}
	}
	return nil
}
