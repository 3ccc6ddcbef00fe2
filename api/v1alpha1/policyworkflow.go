package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func init() { register(&PolicyWorkflow{}, &PolicyWorkflowList{}) }

// OpenPolicy names the built-in policy that allows everything. A PolicyWorkflow of that name takes its place.
const OpenPolicy = "open"

// PolicyWorkflowPhase is the result of validating a policy.
type PolicyWorkflowPhase string

// The phases of a PolicyWorkflow.
const (
	PolicyWorkflowPending PolicyWorkflowPhase = "Pending"
	PolicyWorkflowReady   PolicyWorkflowPhase = "Ready"
	PolicyWorkflowInvalid PolicyWorkflowPhase = "Invalid"
)

// The reasons of a policy's Ready condition.
const (
	PolicyReasonValid       = "Valid"
	PolicyReasonInvalid     = "Invalid"
	PolicyReasonTerminating = "Terminating"
)

// PolicyWorkflow is a stored policy: an Actions workflow whose jobs answer with the outputs allow and violations.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=sluice,shortName=pw
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Engine",type=string,JSONPath=`.spec.engineRef`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
type PolicyWorkflow struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              PolicyWorkflowSpec `json:"spec"`
	// +optional
	Status PolicyWorkflowStatus `json:"status,omitzero"`
}

// PolicyWorkflowSpec is a policy's definition and the defaults for its runs.
type PolicyWorkflowSpec struct {
	// EngineRef names the PolicyEngine for runs that name none.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	EngineRef string `json:"engineRef,omitempty"`
	// Workflow is the definition, as YAML text or an object.
	// +optional
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	Workflow *runtime.RawExtension `json:"workflow,omitempty"`
	// DefaultInputs apply where a run gives no input of that name.
	// +optional
	DefaultInputs map[string]string `json:"defaultInputs,omitempty"`
	// DefaultArgs apply where a run gives no argument of that name.
	// +optional
	DefaultArgs map[string]string `json:"defaultArgs,omitempty"`
	// Network lets the policy's steps use the network, as a smoke test must.
	// +optional
	Network bool `json:"network,omitempty"`
	// TimeoutSeconds limits each run, time in the engine's queue included.
	// +optional
	TimeoutSeconds int64 `json:"timeoutSeconds,omitempty"`
	// TTLSecondsAfterFinished is the retention of runs that set none. A negative value keeps them.
	// +optional
	TTLSecondsAfterFinished *int64 `json:"ttlSecondsAfterFinished,omitempty"`
}

// PolicyWorkflowStatus is the result of validation.
type PolicyWorkflowStatus struct {
	CommonStatus `json:",inline"`
	// Phase is Ready or Invalid, and Pending during deletion.
	// +optional
	Phase PolicyWorkflowPhase `json:"phase,omitempty"`
}

// PolicyWorkflowList is a list of policies.
//
// +kubebuilder:object:root=true
type PolicyWorkflowList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []PolicyWorkflow `json:"items"`
}
