package v1alpha1

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ConditionReady is the condition that every kind reports.
const ConditionReady = "Ready"

// CommonStatus is the part of status that every kind has, so that
// `kubectl wait` and kstatus work on all of them.
type CommonStatus struct {
	// ObservedGeneration is the generation of the spec that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions always include Ready.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// LocalRef names an object in the same namespace.
type LocalRef struct {
	// Name of the object.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
}

// Checkout is one commit of a git repository.
type Checkout struct {
	// Repository is an HTTPS or SSH URL, or a path on an embedded control plane.
	// +kubebuilder:validation:MinLength=1
	Repository string `json:"repository"`
	// Revision is the commit.
	// +kubebuilder:validation:MinLength=1
	Revision string `json:"revision"`
	// SecretRef names the Secret that holds the repository's credentials.
	// +optional
	SecretRef *LocalRef `json:"secretRef,omitempty"`
}

// PlanRef points at a stored plan in the same namespace.
type PlanRef struct {
	// Name of the stored plan.
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
	// Digest covers all that is judged. A stored plan that does not match it is never used.
	// +kubebuilder:validation:MinLength=1
	Digest string `json:"digest"`
}

// Duration is a positive length of time such as "30s" or "1h30m". It stays
// text, so that one bad value cannot make a whole list undecodable.
//
// +kubebuilder:validation:MaxLength=32
// +kubebuilder:validation:XValidation:rule=`self.matches('^([0-9]+([.][0-9]+)?(ns|us|ms|s|m|h))+$') && duration(self) > duration('0s')`,message="must be a positive duration such as 500ms, 30s, 5m or 24h"
type Duration string

// Or returns the duration, or fallback when it is not set.
func (d Duration) Or(fallback time.Duration) (time.Duration, error) {
	if d == "" {
		return fallback, nil
	}
	parsed, err := time.ParseDuration(string(d))
	if err != nil || parsed <= 0 {
		return 0, fmt.Errorf("%q is not a positive duration; use a value such as \"30s\", or remove the field for the default", string(d))
	}
	return parsed, nil
}
