package rules

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	strictjson "sigs.k8s.io/json"

	"sluice.dev/sluice/internal/limits"
)

type override struct {
	path      path
	value     any
	valueFrom *expression
	condition *expression
}

func (c *Compiler) parseOverrides(text string) ([]override, error) {
	var written []struct {
		Path            string `json:"path"`
		Value           any    `json:"value"`
		ValueExpression string `json:"valueExpression"`
		Condition       string `json:"condition"`
	}
	unknown, err := strictjson.UnmarshalStrict([]byte(text), &written)
	if err := errors.Join(append(unknown, err)...); err != nil {
		return nil, fmt.Errorf("%w; use a JSON list of {path, value or valueExpression, condition}", err)
	}
	parsed := make([]override, len(written))
	for i, entry := range written {
		if entry.Value != nil && entry.ValueExpression != "" {
			return nil, fmt.Errorf("entry %d has both value and valueExpression; keep one", i+1)
		}
		parsed[i].value = entry.Value
		if parsed[i].path, err = parsePath(entry.Path); err != nil {
			return nil, fmt.Errorf("entry %d: %w", i+1, err)
		}
		if parsed[i].valueFrom, err = c.compileOptional(entry.ValueExpression); err != nil {
			return nil, fmt.Errorf("entry %d: valueExpression is %w", i+1, err)
		}
		if parsed[i].condition, err = c.compileOptional(entry.Condition); err != nil {
			return nil, fmt.Errorf("entry %d: condition is %w", i+1, err)
		}
	}
	return parsed, nil
}

func (c *Compiler) compileOptional(source string) (*expression, error) {
	if source == "" {
		return nil, nil
	}
	return c.compile(source)
}

// Override changes manifest in place, given the live object (nil before it
// exists). An entry whose expression reads a missing field is skipped, as is one
// whose path has no parent: both are normal while an object is new.
func (r *Rules) Override(ctx context.Context, manifest, object *unstructured.Unstructured, composition metav1.Object) error {
	variables := map[string]any{"composition": map[string]any{"metadata": metadataOf(composition)}}
	if object != nil {
		variables["self"] = object.Object
	}
	owned := OwnedFields(object)
	for i, entry := range r.overrides {
		variables["pathManagedByEno"] = entry.path.within(owned)
		value, applies, err := entry.resolve(ctx, variables)
		if _, tooSlow := errors.AsType[*limits.ExceededError](err); tooSlow || ctx.Err() != nil {
			return fmt.Errorf("override %d: %w", i+1, errors.Join(err, ctx.Err()))
		}
		if applies {
			entry.path.set(manifest.Object, value)
		}
	}
	return nil
}

func (o override) resolve(ctx context.Context, variables map[string]any) (value any, applies bool, err error) {
	if o.condition != nil {
		if holds, err := o.condition.eval(ctx, variables); holds != true {
			return nil, false, err
		}
	}
	if o.valueFrom == nil {
		return o.value, true, nil
	}
	value, err = o.valueFrom.eval(ctx, variables)
	return value, value != nil, err
}

func metadataOf(composition metav1.Object) map[string]any {
	return map[string]any{
		"name": composition.GetName(), "namespace": composition.GetNamespace(),
		"labels": composition.GetLabels(), "annotations": composition.GetAnnotations(),
		// Nothing is applied for a Composition that is being deleted.
		"deletionTimestamp": nil,
	}
}
