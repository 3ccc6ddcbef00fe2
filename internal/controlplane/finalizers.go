package controlplane

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
)

// Finalizers names the finalizer that each new object of a custom kind is
// created with. That saves its controller a write, which costs as much as four plain ones.
type Finalizers map[schema.GroupKind]string

// Handles implements admission.Interface.
func (Finalizers) Handles(operation admission.Operation) bool { return operation == admission.Create }

// Admit implements admission.MutationInterface.
func (f Finalizers) Admit(_ context.Context, request admission.Attributes, _ admission.ObjectInterfaces) error {
	finalizer := f[request.GetKind().GroupKind()]
	if object, ok := request.GetObject().(metav1.Object); ok && finalizer != "" && !slices.Contains(object.GetFinalizers(), finalizer) {
		object.SetFinalizers(append(object.GetFinalizers(), finalizer))
	}
	return nil
}
