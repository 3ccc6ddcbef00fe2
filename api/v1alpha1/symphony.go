package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// VariationDependency names another variation of the same Symphony.
type VariationDependency struct {
	// Synthesizer is the name of that variation's Synthesizer.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Synthesizer string `json:"synthesizer"`
}

// Variation describes one Composition of a Symphony.
type Variation struct {
	// Synthesizer must differ from those of the other variations.
	Synthesizer SynthesizerRef `json:"synthesizer"`
	// Bindings win over the Symphony's.
	// +optional
	// +listType=map
	// +listMapKey=key
	Bindings []Binding `json:"bindings,omitempty"`
	// SynthesisEnv wins over the Symphony's.
	// +optional
	// +kubebuilder:validation:MaxItems=500
	SynthesisEnv []SynthesisEnvVar `json:"synthesisEnv,omitempty"`
	// Labels are set on the Composition. An empty value removes the key.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations are set on the Composition. An empty value removes the key.
	// +optional
	Annotations map[string]string `json:"annotations,omitempty"`
	// Optional leaves the Composition out of the Symphony's status.
	// +optional
	Optional bool `json:"optional,omitempty"`
	// DependsOn lists variations that must be ready first.
	// +optional
	// +kubebuilder:validation:MaxItems=50
	DependsOn []VariationDependency `json:"dependsOn,omitempty"`
}

// SymphonySpec lists related Compositions and what they share.
type SymphonySpec struct {
	// Variations each become a Composition. Removing one deletes its Composition and objects.
	// +optional
	// +kubebuilder:validation:MaxItems=200
	// +kubebuilder:validation:XValidation:rule="self.all(a, self.exists_one(b, a.synthesizer.name == b.synthesizer.name))",message="each variation needs a different synthesizer"
	Variations []Variation `json:"variations,omitempty"`
	// Bindings go to every Composition.
	// +optional
	// +listType=map
	// +listMapKey=key
	Bindings []Binding `json:"bindings,omitempty"`
	// SynthesisEnv goes to every Composition.
	// +optional
	// +kubebuilder:validation:MaxItems=500
	SynthesisEnv []SynthesisEnvVar `json:"synthesisEnv,omitempty"`
}

// SymphonyStatus rolls up the variations that are not optional.
type SymphonyStatus struct {
	CommonStatus `json:",inline"`
	// Synthesized is when the last of them was synthesized.
	// +optional
	Synthesized *metav1.MicroTime `json:"synthesized,omitempty"`
	// Reconciled is when the last of them was applied.
	// +optional
	Reconciled *metav1.MicroTime `json:"reconciled,omitempty"`
	// Ready is when the last of them became ready.
	// +optional
	Ready *metav1.MicroTime `json:"ready,omitempty"`
}

// Symphony keeps one Composition for each of its variations.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=sluice
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Symphony struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec SymphonySpec `json:"spec"`
	// +optional
	Status SymphonyStatus `json:"status,omitempty"`
}

// SymphonyList is a list of Symphonies.
// +kubebuilder:object:root=true
type SymphonyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Symphony `json:"items"`
}

func init() { register(&Symphony{}, &SymphonyList{}) }
