package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

func init() { register(&ServerlessBuild{}, &ServerlessBuildList{}) }

// ServerlessBuildPhase is where a ServerlessBuild stands.
type ServerlessBuildPhase string

// The phases of a ServerlessBuild. Failed is a fault of the definition, Error
// one of the platform, and Interrupted a build that a newer spec overtook.
const (
	ServerlessBuildPending     ServerlessBuildPhase = "Pending"
	ServerlessBuildSucceeded   ServerlessBuildPhase = "Succeeded"
	ServerlessBuildFailed      ServerlessBuildPhase = "Failed"
	ServerlessBuildInterrupted ServerlessBuildPhase = "Interrupted"
	ServerlessBuildError       ServerlessBuildPhase = "Error"
)

// ServerlessBuild checks and compiles one version of a ServerlessWorkflow.
// Sluice creates it, with the workflow's name.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=sluice,shortName=swb
// +kubebuilder:printcolumn:name="Workflow",type=string,JSONPath=`.spec.workflowId`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.buildPhase`
// +kubebuilder:printcolumn:name="Digest",type=string,JSONPath=`.status.digest`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ServerlessBuild struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ServerlessBuildSpec `json:"spec"`
	// +optional
	Status ServerlessBuildStatus `json:"status,omitempty"`
}

// ServerlessBuildSpec says what to build.
type ServerlessBuildSpec struct {
	// WorkflowID names the ServerlessWorkflow.
	// +kubebuilder:validation:MinLength=1
	WorkflowID string `json:"workflowId"`
	// Digest is that of the definition to build. A change restarts the build.
	// +kubebuilder:validation:MinLength=1
	Digest string `json:"digest"`
}

// ServerlessBuildStatus is a build's result.
type ServerlessBuildStatus struct {
	CommonStatus `json:",inline"`
	// BuildPhase is Pending, Succeeded, Failed, Interrupted or Error.
	// +optional
	BuildPhase ServerlessBuildPhase `json:"buildPhase,omitempty"`
	// WorkflowID names the workflow that the phase is about.
	// +optional
	WorkflowID string `json:"workflowId,omitempty"`
	// Digest is that of the definition that the phase is about.
	// +optional
	Digest string `json:"digest,omitempty"`
	// Image is what was pushed, by digest. Only a cluster builds one.
	// +optional
	Image string `json:"image,omitempty"`
	// Repository is where the platform sent it. A change restarts the build.
	// +optional
	Repository string `json:"repository,omitempty"`
	// BaseImage is what the platform added the definition to. A change restarts the build.
	// +optional
	BaseImage string `json:"baseImage,omitempty"`
}

// ServerlessBuildList is a list of ServerlessBuilds.
//
// +kubebuilder:object:root=true
type ServerlessBuildList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ServerlessBuild `json:"items"`
}
