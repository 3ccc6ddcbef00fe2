package apply

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sluice.dev/sluice/internal/plan"
)

// patch is the operations of a Patch.
type patch struct {
	operations jsonpatch.Patch
	deletes    bool
}

func parsePatch(manifest *unstructured.Unstructured) (*patch, error) {
	target, _ := plan.RefOf(manifest)
	ops, found, err := unstructured.NestedSlice(manifest.Object, "patch", "ops")
	if target.APIVersion == "" || target.Kind == "" || !found || err != nil {
		return nil, errors.New("a Patch needs patch.apiVersion, patch.kind and a list in patch.ops")
	}
	parsed := &patch{}
	for i, op := range ops {
		raw, err := json.Marshal([]any{op})
		if err != nil {
			return nil, err
		}
		// The library's own message quotes the value, which may be a Secret's.
		decoded, err := jsonpatch.DecodePatch(raw)
		if err != nil {
			return nil, fmt.Errorf("patch.ops[%d] is not an RFC 6902 operation; give it op, path, and value or from", i)
		}
		parsed.operations = append(parsed.operations, decoded...)
		if fields, _ := op.(map[string]any); fields["path"] == "/metadata/deletionTimestamp" && fields["op"] != "test" {
			parsed.deletes = fields["value"] != nil && fields["value"] != ""
		}
	}
	return parsed, nil
}

// due reports whether the patch should be sent for an object. done says that it
// has been sent for this very object before.
func (p *patch) due(object []byte, done bool) (bool, error) {
	options := jsonpatch.NewApplyOptions()
	options.AccumulatedCopySizeLimit = 4 << 20
	once, err := p.operations.ApplyWithOptions(object, options)
	switch {
	case errors.Is(err, jsonpatch.ErrTestFailed), err != nil && (done || p.onlyRemoves()):
		return false, nil
	case err != nil:
		return false, fmt.Errorf("the Patch does not fit the object: %w", err)
	case jsonpatch.Equal(object, once):
		return false, nil
	}
	// A patch that changes the object each time, such as one that appends to a list, must not be repeated.
	twice, err := p.operations.ApplyWithOptions(once, options)
	return !done || (err == nil && jsonpatch.Equal(once, twice)) || (err != nil && !p.removesListItem()), nil
}

func (p *patch) onlyRemoves() bool {
	return !slices.ContainsFunc(p.operations, func(op jsonpatch.Operation) bool { return op.Kind() != "remove" && op.Kind() != "test" })
}

// removesListItem is true when a repeat would remove whichever item has moved into the place.
func (p *patch) removesListItem() bool {
	return slices.ContainsFunc(p.operations, func(op jsonpatch.Operation) bool {
		path, _ := op.Path()
		return op.Kind() == "remove" && listIndex.MatchString(path)
	})
}

var listIndex = regexp.MustCompile(`/\d+$`)

// against returns a request body that only applies to one version of the object.
func (p *patch) against(resourceVersion string) ([]byte, error) {
	operations := []any{map[string]string{"op": "replace", "path": "/metadata/resourceVersion", "value": resourceVersion}}
	for _, op := range p.operations {
		operations = append(operations, op)
	}
	return json.Marshal(operations)
}
