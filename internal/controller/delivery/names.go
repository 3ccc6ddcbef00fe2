package delivery

import (
	"cmp"
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/controller/kit"
)

const (
	deliveryKind  = "ProjectDelivery"
	nameLabel     = "app.kubernetes.io/name"
	instanceLabel = "app.kubernetes.io/instance"
)

// buildName derives a build's name from what it builds. A crash can land
// between creating the build and recording it; with a random name the next
// pass would build the same state again, and with this one it finds the first.
func buildName(owner types.UID, attempt v1.Attempt) string {
	mode, identity := "", attempt.Revision
	if attempt.Ref != "" {
		mode, identity = "continuous", cmp.Or(attempt.SourceIdentity, attempt.Revision)
	}
	parts := []string{"v1", "build", string(owner), mode, identity}
	if attempt.RetryOf != "" {
		parts = append(parts, attempt.RetryOf)
	}
	return "pd-build-" + shortHash([]byte(strings.Join(parts, "\x00")))
}

func shortHash(data []byte) string {
	sum := sha256.Sum256(data)
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:20]))
}

// contentHash is equal for values that are equal as JSON.
func contentHash(value any) (string, error) {
	encoded, err := json.Marshal(value)
	return shortHash(encoded), err
}

func releaseName(delivery string, sequence int64) string {
	suffix := "-" + strconv.FormatInt(sequence, 10)
	return kit.Shorten(delivery, validation.DNS1123SubdomainMaxLength-len(suffix)) + suffix
}

// childMeta describes an object that belongs to the delivery. It does not block
// the delivery's deletion, and empty annotations are left out.
func childMeta(delivery *v1.ProjectDelivery, name string, annotations map[string]string) metav1.ObjectMeta {
	child := metav1.ObjectMeta{
		Namespace: delivery.Namespace,
		Name:      name,
		Labels:    map[string]string{nameLabel: "project-delivery", instanceLabel: kit.LabelValue(delivery.Name)},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: v1.GroupVersion.String(), Kind: deliveryKind,
			Name: delivery.Name, UID: delivery.UID, Controller: new(true), BlockOwnerDeletion: new(false)}},
	}
	for key, value := range annotations {
		if value != "" {
			metav1.SetMetaDataAnnotation(&child, key, value)
		}
	}
	return child
}
