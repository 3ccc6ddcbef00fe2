package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

func init() { register(&PolicyEngine{}, &PolicyEngineList{}) }

// PolicyEngineFinalizer holds an engine until its executions have stopped.
const PolicyEngineFinalizer = Group + "/engine"

// PolicyEnginePhase says whether an engine takes runs.
type PolicyEnginePhase string

// The phases of a PolicyEngine.
const (
	PolicyEnginePending PolicyEnginePhase = "Pending"
	PolicyEngineRunning PolicyEnginePhase = "Running"
	PolicyEngineFailed  PolicyEnginePhase = "Failed"
)

// The conditions of an engine, besides Ready.
const (
	// EngineConditionFenced is true when a probe has tried each escape from the sandbox and none worked.
	EngineConditionFenced    = "Fenced"
	EngineConditionSuspended = "Suspended"
)

// The reasons of an engine's Ready and Suspended conditions.
const (
	EngineReasonReady              = "Ready"
	EngineReasonSuspended          = "Suspended"
	EngineReasonRuntimeUnavailable = "RuntimeUnavailable"
	EngineReasonCreateFailed       = "CreateFailed"
)

// PolicyEngine executes policy runs, within its limits.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=sluice,shortName=pe
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Ready",type=boolean,JSONPath=`.status.ready`
// +kubebuilder:printcolumn:name="Fenced",type=string,JSONPath=`.status.conditions[?(@.type=="Fenced")].status`
// +kubebuilder:printcolumn:name="Active",type=integer,JSONPath=`.status.activeRuns`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type PolicyEngine struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// +optional
	Spec PolicyEngineSpec `json:"spec,omitzero"`
	// +optional
	Status PolicyEngineStatus `json:"status,omitzero"`
}

// PolicyEngineSpec configures an engine.
type PolicyEngineSpec struct {
	// Executor is where steps run. Empty means the control plane's own.
	// +optional
	// +kubebuilder:validation:Enum=process;pod
	Executor string `json:"executor,omitempty"`
	// Limits bound what the engine's runs may cost.
	// +optional
	Limits PolicyEngineLimits `json:"limits,omitzero"`
	// Suspend stops the engine. Executing runs are cancelled, and others wait.
	// +optional
	Suspend bool `json:"suspend,omitempty"`
}

// PolicyEngineLimits bound an engine. A limit of zero or less takes its default.
type PolicyEngineLimits struct {
	// MaxConcurrentRuns is how many runs execute at once. The default is 4.
	// +optional
	MaxConcurrentRuns int32 `json:"maxConcurrentRuns,omitempty"`
	// QueueDepth is how many runs are queued for a slot. Further ones stay Pending with the reason QueueFull. The default is 64.
	// +optional
	QueueDepth int32 `json:"queueDepth,omitempty"`
	// ActiveDeadlineSeconds is a ceiling on any run, time in the queue included.
	// +optional
	ActiveDeadlineSeconds int64 `json:"activeDeadlineSeconds,omitempty"`
	// MaxConsoleBytes is how much of a log's end is kept in a run's status. The default is 16 KiB, the most 256 KiB.
	// +optional
	// +kubebuilder:validation:Maximum=262144
	MaxConsoleBytes int64 `json:"maxConsoleBytes,omitempty"`
	// MaxOutputBytes is the size of outputs past which a run fails. The default is 256 KiB, the most 512 KiB.
	// +optional
	// +kubebuilder:validation:Maximum=524288
	MaxOutputBytes int64 `json:"maxOutputBytes,omitempty"`
	// MaxMemoryBytes is the memory that one step may use. The default is 2 GiB.
	// +optional
	MaxMemoryBytes int64 `json:"maxMemoryBytes,omitempty"`
	// MaxProcesses is how many processes one step may have at once. The default is 512.
	// +optional
	MaxProcesses int32 `json:"maxProcesses,omitempty"`
	// MaxCacheEntries is how many entries of actions/cache the engine keeps for each policy. The default is 512.
	// +optional
	MaxCacheEntries int32 `json:"maxCacheEntries,omitempty"`
	// MaxCacheBytes is the size of those entries together. The default is 1 GiB.
	// +optional
	MaxCacheBytes int64 `json:"maxCacheBytes,omitempty"`
}

// PolicyEngineStatus says whether an engine works and how busy it is.
type PolicyEngineStatus struct {
	CommonStatus `json:",inline"`
	// Phase is Pending, Running or Failed.
	// +optional
	Phase PolicyEnginePhase `json:"phase,omitempty"`
	// Ready is true while the engine takes runs.
	// +optional
	Ready bool `json:"ready"`
	// ActiveRuns counts executing runs, not queued ones.
	// +optional
	ActiveRuns int32 `json:"activeRuns"`
}

// PolicyEngineList is a list of engines.
//
// +kubebuilder:object:root=true
type PolicyEngineList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []PolicyEngine `json:"items"`
}
