package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// BuiltinSynthesizer names a synthesizer that runs inside the control plane.
// +kubebuilder:validation:Enum=manifests;helm
type BuiltinSynthesizer string

// The control plane provides a Synthesizer under each of these names.
const (
	BuiltinManifests BuiltinSynthesizer = "manifests"
	BuiltinHelm      BuiltinSynthesizer = "helm"
)

// InputRef declares an input of a Synthesizer.
type InputRef struct {
	// Key is what a Composition's binding refers to.
	// +kubebuilder:validation:MinLength=1
	Key string `json:"key"`
	// Resource is the input's kind.
	Resource InputResource `json:"resource"`
	// Defer makes a change to the input wait for the rollout cooldown.
	// +optional
	Defer bool `json:"defer,omitempty"`
	// Optional lets a synthesis run without the input.
	// +optional
	Optional bool `json:"optional,omitempty"`
}

// InputResource is the kind of an input, and perhaps the object itself.
type InputResource struct {
	// Group is the API group; it is empty for the core group.
	// +optional
	Group string `json:"group,omitempty"`
	// Version is the API version. It defaults to the one that the server prefers.
	// +optional
	Version string `json:"version,omitempty"`
	// Kind of the object.
	// +kubebuilder:validation:MinLength=1
	Kind string `json:"kind"`
	// Name binds the input for every Composition, whatever its bindings say.
	// +optional
	Name string `json:"name,omitempty"`
	// Namespace goes with Name. It defaults to the Composition's.
	// +optional
	Namespace string `json:"namespace,omitempty"`
}

// SynthesizerPodOverrides is laid over the pod that runs a synthesizer.
type SynthesizerPodOverrides struct {
	// Labels of the pod.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations of the pod.
	// +optional
	Annotations map[string]string `json:"annotations,omitempty"`
	// Resources of the synthesizer's container.
	// +optional
	Resources *corev1.ResourceRequirements `json:"resources,omitempty"`
	// Affinity of the pod.
	// +optional
	// +kubebuilder:validation:Type=object
	Affinity *apiextensionsv1.JSON `json:"affinity,omitempty"`
}

// SynthesizerSpec describes a program that speaks the KRM ResourceList protocol.
// +kubebuilder:validation:XValidation:rule="!has(self.execTimeout) || !has(self.podTimeout) || duration(self.execTimeout) <= duration(self.podTimeout)",message="execTimeout may not exceed podTimeout"
// +kubebuilder:validation:XValidation:rule="!has(self.builtin) || (!has(self.image) && !has(self.podOverrides) && (!has(self.command) || self.command == ['synthesize']))",message="a built-in synthesizer takes no image, command or podOverrides"
type SynthesizerSpec struct {
	// Builtin uses a synthesizer inside the control plane instead of a program.
	// +optional
	Builtin BuiltinSynthesizer `json:"builtin,omitempty"`
	// Image holds the program. The process executor runs the command on the host instead.
	// +optional
	Image string `json:"image,omitempty"`
	// Command is the program and its arguments. A relative path such as
	// "./render.sh" is a file in the Composition's source folder.
	// +optional
	// +kubebuilder:default={synthesize}
	// +kubebuilder:validation:MinItems=1
	Command []string `json:"command,omitempty"`
	// ExecTimeout bounds the program.
	// +optional
	// +kubebuilder:default="10s"
	ExecTimeout Duration `json:"execTimeout,omitempty"`
	// PodTimeout bounds the whole synthesis, with the checkout and the inputs.
	// +optional
	// +kubebuilder:default="2m"
	PodTimeout Duration `json:"podTimeout,omitempty"`
	// Refs declare the inputs.
	// +optional
	// +listType=map
	// +listMapKey=key
	Refs []InputRef `json:"refs,omitempty"`
	// PodOverrides applies where the program runs in a pod. Status says when it does not.
	// +optional
	PodOverrides *SynthesizerPodOverrides `json:"podOverrides,omitempty"`
}

// SynthesizerStatus says how the synthesizer is run.
type SynthesizerStatus struct {
	CommonStatus `json:",inline"`
}

// Synthesizer is a program that turns inputs into objects.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,categories=sluice
// +kubebuilder:printcolumn:name="Builtin",type=string,JSONPath=`.spec.builtin`
// +kubebuilder:printcolumn:name="Image",type=string,JSONPath=`.spec.image`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Synthesizer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	// +kubebuilder:default={}
	Spec SynthesizerSpec `json:"spec"`
	// +optional
	Status SynthesizerStatus `json:"status,omitempty"`
}

// SynthesizerList is a list of Synthesizers.
// +kubebuilder:object:root=true
type SynthesizerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Synthesizer `json:"items"`
}

func init() { register(&Synthesizer{}, &SynthesizerList{}) }
