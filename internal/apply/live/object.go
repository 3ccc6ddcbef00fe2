package live

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/plan"
)

// OwnerAnnotation marks an object with the Composition that applied it. Anyone
// can copy it, so it only says whom to ask; it never justifies a deletion alone.
const OwnerAnnotation = v1.Group + "/owner"

// Object is one version of an object. It is shared, and must not be changed.
type Object struct {
	Name            string
	UID             types.UID
	ResourceVersion string
	Deleting        bool
	// Annotations has only Sluice's and Eno's.
	Annotations map[string]string

	// raw is kept for managed objects alone, so that a watch does not hold
	// every other object of the namespace in memory.
	raw []byte
}

func parseObject(raw []byte) (*Object, error) {
	var head struct {
		Metadata struct {
			Name              string            `json:"name"`
			UID               types.UID         `json:"uid"`
			ResourceVersion   string            `json:"resourceVersion"`
			DeletionTimestamp string            `json:"deletionTimestamp"`
			Annotations       map[string]string `json:"annotations"`
		} `json:"metadata"`
	}
	if err := json.Unmarshal(raw, &head); err != nil {
		return nil, fmt.Errorf("reading the server's answer: %w", err)
	}
	m := head.Metadata
	maps.DeleteFunc(m.Annotations, func(key, _ string) bool {
		return !strings.HasPrefix(key, v1.Group+"/") && !strings.HasPrefix(key, plan.EnoGroup+"/")
	})
	return &Object{
		Name: m.Name, UID: m.UID, ResourceVersion: m.ResourceVersion,
		Deleting: m.DeletionTimestamp != "", Annotations: m.Annotations, raw: raw,
	}, nil
}

// Owner is the value of OwnerAnnotation. An absent object has none.
func (o *Object) Owner() string {
	if o == nil {
		return ""
	}
	return o.Annotations[OwnerAnnotation]
}

// slim returns what a watch keeps of the object.
func (o *Object) slim() *Object {
	if o.Owner() != "" {
		return o
	}
	kept := *o
	kept.raw = nil
	return &kept
}

// newer reports whether version a comes after b. Versions that cannot be
// compared give fallback.
func newer(a, b string, fallback bool) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	if err != nil {
		return fallback
	}
	return order > 0
}
