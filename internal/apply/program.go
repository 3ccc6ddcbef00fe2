package apply

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sluice.dev/sluice/internal/apply/rules"
	"sluice.dev/sluice/internal/plan"
)

// item is one object of a plan, with its annotations understood.
type item struct {
	plan.Object
	id plan.ID
	// hash identifies the manifest.
	hash        string
	annotations map[string]string
	rules       *rules.Rules
	rank        rank
	// defines is set for a CRD.
	defines schema.GroupKind
	// patch is set for a Patch.
	patch *patch
}

// Program is a plan in the order in which it is applied. It never changes.
type Program struct {
	*plan.Plan
	batches  [][]*item
	items    map[plan.ID]*item
	removals map[plan.ID]plan.Action
}

// Compile orders a plan's objects and compiles their expressions.
func Compile(p *plan.Plan, evaluationLimit time.Duration) (*Program, error) {
	program := &Program{Plan: p, items: make(map[plan.ID]*item, len(p.Objects)), removals: map[plan.ID]plan.Action{}}
	compiler := rules.NewCompiler(evaluationLimit)
	items := make([]*item, len(p.Objects))
	for i, object := range p.Objects {
		it, err := compileItem(object, compiler)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", object.ID(), err)
		}
		items[i], program.items[it.id] = it, it
	}
	hoistFoundations(items)
	program.batches = batches(items, func(it *item) rank { return it.rank })
	for _, change := range p.Changes {
		if change.Action == plan.Delete || change.Action == plan.Orphan {
			program.removals[change.ID()] = change.Action
		}
	}
	return program, nil
}

func compileItem(object plan.Object, compiler *rules.Compiler) (*item, error) {
	manifest, err := object.Decode()
	if err != nil {
		return nil, err
	}
	it := &item{Object: object, id: object.ID(), hash: hash(object.Manifest), annotations: annotationsOf(manifest)}
	if it.rules, err = compiler.Parse(it.annotations); err != nil {
		return nil, err
	}
	it.defines, _ = definedKind(manifest)
	it.rank.tier = tierOf(it.id)
	if it.rules.ReadinessGroup != nil {
		it.rank.group = *it.rules.ReadinessGroup
	} else if it.rank.tier == tierFoundation {
		it.rank.group = foundationGroup
	}
	if object.IsPatch {
		it.patch, err = parsePatch(manifest)
	}
	return it, err
}

func annotationsOf(manifest *unstructured.Unstructured) map[string]string {
	annotations, _, _ := unstructured.NestedNullCoercingStringMap(manifest.Object, "metadata", "annotations")
	return annotations
}

// Manages reports whether the plan lists the object as its own. A nil Program manages nothing.
func (p *Program) Manages(id plan.ID) bool {
	if p == nil {
		return false
	}
	it := p.items[id]
	return it != nil && !it.IsPatch && !it.observedOnly()
}

// observedOnly is true for an object that is in the plan for its readiness alone.
func (it *item) observedOnly() bool {
	mode, _ := rules.Mode{}.With(it.annotations) // checked when the item was compiled
	return mode.DisableReconciliation
}

// WithOverrides returns the first object that has overrides, if any.
func (p *Program) WithOverrides() (plan.ID, bool) {
	for _, object := range p.Objects {
		if it := p.items[object.ID()]; it.rules.HasOverrides() {
			return it.id, true
		}
	}
	return plan.ID{}, false
}
