package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

func init() { register(&ServerlessPlatform{}, &ServerlessPlatformList{}) }

// ServerlessAutomaticLabel, set to "true", marks the platform that Sluice made
// for a namespace that had none. It yields to one that the user adds.
const ServerlessAutomaticLabel = Group + "/automatic-platform"

// ServerlessPlatformPhase is where a ServerlessPlatform stands.
type ServerlessPlatformPhase string

// The phases of a ServerlessPlatform.
const (
	ServerlessPlatformCreating  ServerlessPlatformPhase = "Creating"
	ServerlessPlatformReady     ServerlessPlatformPhase = "Ready"
	ServerlessPlatformError     ServerlessPlatformPhase = "Error"
	ServerlessPlatformDuplicate ServerlessPlatformPhase = "Duplicate"
)

// ServerlessPlatform holds the settings with which a namespace's workflows are built and run.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=sluice,shortName=swp
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ServerlessPlatform struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec ServerlessPlatformSpec `json:"spec,omitempty"`
	// +optional
	Status ServerlessPlatformStatus `json:"status,omitempty"`
}

// ServerlessPlatformSpec holds a platform's settings.
type ServerlessPlatformSpec struct {
	// Platform says how workflows are built.
	// +optional
	Platform ServerlessBuildSettings `json:"platform,omitzero"`
	// Configuration gives properties to every workflow of the namespace. A workflow's own win.
	// +optional
	Configuration *ServerlessConfiguration `json:"configuration,omitempty"`
}

// ServerlessBuildSettings says how workflows are built.
type ServerlessBuildSettings struct {
	// Timeout bounds one build, in whole seconds. The default is 5m.
	// +optional
	Timeout Duration `json:"timeout,omitempty"`
	// Registry is where images go. It needs a cluster.
	// +optional
	Registry *ServerlessRegistry `json:"registry,omitempty"`
	// BaseImage is the image that a definition is added to. It needs a cluster.
	// +optional
	BaseImage string `json:"baseImage,omitempty"`
}

// ServerlessRegistry is an image registry.
type ServerlessRegistry struct {
	// Address is the registry's host and port.
	// +optional
	Address string `json:"address,omitempty"`
	// Organization is the path below the address. The default is the namespace.
	// +optional
	Organization string `json:"organization,omitempty"`
	// Secret names the Secret with the registry's credentials.
	// +optional
	Secret string `json:"secret,omitempty"`
	// CA names the ConfigMap with the registry's certificate authority.
	// +optional
	CA string `json:"ca,omitempty"`
	// Insecure allows plain HTTP.
	// +optional
	Insecure bool `json:"insecure,omitempty"`
}

// ServerlessConfiguration names a ConfigMap or a Secret that holds properties.
type ServerlessConfiguration struct {
	// Type is the kind of the object.
	// +kubebuilder:validation:Enum=configmap;secret
	Type string `json:"type"`
	// Value names the object.
	Value LocalRef `json:"value"`
}

// ServerlessPlatformStatus is the spec with its defaults, and the platform's phase.
type ServerlessPlatformStatus struct {
	CommonStatus           `json:",inline"`
	ServerlessPlatformSpec `json:",inline"`
	// Phase is Creating, Ready, Error or Duplicate.
	// +optional
	Phase ServerlessPlatformPhase `json:"phase,omitempty"`
	// Version is the version of the standard that the platform runs.
	// +optional
	Version string `json:"version,omitempty"`
}

// ServerlessPlatformList is a list of ServerlessPlatforms.
//
// +kubebuilder:object:root=true
type ServerlessPlatformList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ServerlessPlatform `json:"items"`
}
