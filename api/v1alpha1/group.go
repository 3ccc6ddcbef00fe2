// Package v1alpha1 holds the kinds of the sluice.dev API group.
//
// +kubebuilder:object:generate=true
// +groupName=sluice.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

//go:generate go run -ldflags=-s sigs.k8s.io/controller-tools/cmd/controller-gen object crd paths=. output:crd:dir=../crds

const (
	// Group is the API group, and the prefix of every annotation, label and finalizer.
	Group = "sluice.dev"
	// FieldManager is the name under which Sluice writes objects.
	FieldManager = "sluice"
	// DefaultName names the PolicyEngine and ServerlessPlatform that a namespace gets when it has none.
	DefaultName = "default"
)

// GroupVersion identifies this version of the API.
var GroupVersion = schema.GroupVersion{Group: Group, Version: "v1alpha1"}

var knownTypes []runtime.Object

func register(types ...runtime.Object) { knownTypes = append(knownTypes, types...) }

// AddToScheme registers every kind of this package.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, knownTypes...)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
