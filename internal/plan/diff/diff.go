// Package diff shows a plan against the plan that runs, without Secret values.
package diff

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/internal/plan"
)

const (
	contextLines = 3
	// changedValue stands in for a Secret's value that differs from the one that runs.
	changedValue = "(redacted, changed)"
	// Gap is the line that stands for unchanged lines which are left out.
	Gap = "..."
)

// Change is one change of a plan, with its lines.
type Change struct {
	plan.Change
	// Lines are YAML after a sign, which is "+", "-" or a space, or are a Gap.
	Lines []string `json:"lines,omitempty"`
}

// Existing returns an object that a plan adopts as it is now, or nil when it cannot be read.
type Existing func(plan.Ref) *unstructured.Unstructured

type key struct {
	id      plan.ID
	isPatch bool
}

// Between describes each change of pending. running is nil when nothing runs.
func Between(running, pending *plan.Plan, existing Existing) ([]Change, error) {
	old, planned := index(running), index(pending)
	changes := make([]Change, len(pending.Changes))
	for i, change := range pending.Changes {
		changes[i].Change = change
		if change.Action == plan.Orphan {
			continue
		}
		k := key{change.ID(), change.Action == plan.Patch}
		before, err := decode(old, k)
		if err != nil {
			return nil, err
		}
		after, err := decode(planned, k)
		if err != nil {
			return nil, err
		}
		if change.Action == plan.Adopt && after != nil {
			if before = existing(change.Ref); before != nil {
				keepPlannedFields(before.Object, after.Object)
			}
		}
		if changes[i].Lines, err = compare(before, after); err != nil {
			return nil, fmt.Errorf("comparing %s: %w", change.ID(), err)
		}
	}
	return changes, nil
}

func index(p *plan.Plan) map[key]plan.Object {
	objects := map[key]plan.Object{}
	if p != nil {
		for _, object := range p.Objects {
			objects[key{object.ID(), object.IsPatch}] = object
		}
	}
	return objects
}

func decode(objects map[key]plan.Object, k key) (*unstructured.Unstructured, error) {
	object, found := objects[k]
	if !found {
		return nil, nil
	}
	return object.Decode()
}

// keepPlannedFields drops the fields of a live object that an apply leaves alone.
func keepPlannedFields(live, planned map[string]any) {
	for name, value := range live {
		liveFields, liveIsMap := value.(map[string]any)
		plannedFields, plannedIsMap := planned[name].(map[string]any)
		if _, found := planned[name]; !found {
			delete(live, name)
		} else if liveIsMap && plannedIsMap {
			keepPlannedFields(liveFields, plannedFields)
		}
	}
}

func compare(before, after *unstructured.Unstructured) ([]string, error) {
	redactBoth(before, after)
	old, err := yamlLines(before)
	if err != nil {
		return nil, err
	}
	updated, err := yamlLines(after)
	if err != nil {
		return nil, err
	}
	var lines []string
	add := func(sign string, texts []string) {
		for _, text := range texts {
			lines = append(lines, sign+text)
		}
	}
	for _, group := range difflib.NewMatcher(old, updated).GetGroupedOpCodes(contextLines) {
		if group[0].I1 > 0 {
			lines = append(lines, Gap)
		}
		for _, op := range group {
			if op.Tag == 'e' {
				add(" ", old[op.I1:op.I2])
			} else {
				add("-", old[op.I1:op.I2])
				add("+", updated[op.J1:op.J2])
			}
		}
	}
	return lines, nil
}

// redactBoth hides a Secret's values, but still shows which of them change.
func redactBoth(before, after *unstructured.Unstructured) {
	var changed [][]string
	if before != nil && after != nil && after.GetKind() == "Secret" && after.GetAPIVersion() == "v1" {
		for _, field := range []string{"data", "stringData"} {
			old, _ := before.Object[field].(map[string]any)
			updated, _ := after.Object[field].(map[string]any)
			for name, value := range updated {
				if was, found := old[name]; found && !reflect.DeepEqual(was, value) {
					changed = append(changed, []string{field, name})
				}
			}
		}
	}
	for _, manifest := range []*unstructured.Unstructured{before, after} {
		if manifest != nil {
			plan.Redact(manifest)
		}
	}
	for _, path := range changed {
		after.Object[path[0]].(map[string]any)[path[1]] = changedValue
	}
}

func yamlLines(manifest *unstructured.Unstructured) ([]string, error) {
	if manifest == nil {
		return nil, nil
	}
	text, err := yaml.Marshal(manifest.Object)
	return strings.Split(strings.TrimSuffix(string(text), "\n"), "\n"), err
}
