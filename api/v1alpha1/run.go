package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// RunPhase is where a run stands. A policy that denies still ends Succeeded.
//
// +kubebuilder:validation:Enum=Pending;Running;Succeeded;Failed;Cancelled
type RunPhase string

// The phases of a run. The last three are final.
const (
	RunPending   RunPhase = "Pending"
	RunRunning   RunPhase = "Running"
	RunSucceeded RunPhase = "Succeeded"
	RunFailed    RunPhase = "Failed"
	RunCancelled RunPhase = "Cancelled"
)

// Finished reports whether the phase is final.
func (p RunPhase) Finished() bool { return p == RunSucceeded || p == RunFailed || p == RunCancelled }

// The conditions of a run, besides Ready.
const (
	RunConditionRunning   = "Running"
	RunConditionRestarted = "Restarted"
	RunConditionComplete  = "Complete"
	RunConditionCancelled = "Cancelled"
	RunConditionSuspended = "Suspended"
	RunConditionFailed    = "Failed"
)

// The reasons that a run's conditions give.
const (
	RunReasonEngineUnavailable = "EngineUnavailable"
	RunReasonQueued            = "Queued"
	RunReasonQueueFull         = "QueueFull"
	RunReasonDiskFull          = "DiskFull"
	RunReasonExecuting         = "Executing"
	RunReasonRestarted         = "Restarted"
	RunReasonComplete          = "Complete"
	RunReasonCancelled         = "Cancelled"
	RunReasonSuspended         = "Suspended"
	RunReasonFailed            = "Failed"
	RunReasonError             = "Error"
	RunReasonNoResult          = "NoResult"
	RunReasonDeadlineExceeded  = "DeadlineExceeded"
	RunReasonEngineNotReady    = "EngineNotReady"
)

// RunFinalizer holds a run until its execution has stopped and its log is deleted.
const RunFinalizer = Group + "/run"

// RunControl is the part of a spec that builds and policy runs share.
type RunControl struct {
	// Cancel stops the run for good.
	// +optional
	Cancel bool `json:"cancel,omitempty"`
	// Suspend stops the run like cancel, under a condition of its own. Clearing it resumes nothing.
	// +optional
	Suspend bool `json:"suspend,omitempty"`
	// ActiveDeadlineSeconds limits the run's time, waiting included. Zero or less sets no limit.
	// +optional
	ActiveDeadlineSeconds int64 `json:"activeDeadlineSeconds,omitempty"`
	// TTLSecondsAfterFinished is how long a finished run is kept. Zero deletes it at once; a negative value keeps it.
	// +optional
	TTLSecondsAfterFinished *int64 `json:"ttlSecondsAfterFinished,omitempty"`
}

// RunStatus is the part of a status that builds and policy runs share. It never changes once the phase is final.
type RunStatus struct {
	CommonStatus `json:",inline"`
	// Phase is Pending, Running, Succeeded, Failed or Cancelled.
	// +optional
	Phase RunPhase `json:"phase,omitempty"`
	// Message says what the run waits for, or why it ended as it did.
	// +optional
	Message string `json:"message,omitempty"`
	// ExitStatus is success or failure.
	// +optional
	ExitStatus string `json:"exitStatus,omitempty"`
	// RunID identifies the latest execution.
	// +optional
	RunID string `json:"runID,omitempty"`
	// Restarts counts the executions that began again after an interruption.
	// +optional
	Restarts int32 `json:"restarts"`
	// QueuedTime is when the run entered a queue, if it had to.
	// +optional
	QueuedTime *metav1.MicroTime `json:"queuedTime,omitempty"`
	// StartTime is when the first execution began.
	// +optional
	StartTime *metav1.MicroTime `json:"startTime,omitempty"`
	// CompletionTime is when the run ended.
	// +optional
	CompletionTime *metav1.MicroTime `json:"completionTime,omitempty"`
	// Jobs lists the jobs and their steps, and follows them while the run executes.
	// +optional
	Jobs []RunJob `json:"jobs,omitempty"`
	// Outputs maps a job to its outputs.
	// +optional
	Outputs map[string]map[string]string `json:"outputs,omitempty"`
	// Annotations maps error, warning and notice to what the run reported at that level.
	// +optional
	Annotations map[string][]RunAnnotation `json:"annotations,omitempty"`
	// Actions records the commit of each remote action that was used.
	// +optional
	Actions []RunAction `json:"actions,omitempty"`
	// ConsoleOutput is the end of the log. `sluice logs` shows all of it.
	// +optional
	ConsoleOutput string `json:"consoleOutput,omitempty"`
}

// The values of RunStatus.ExitStatus.
const (
	RunExitSuccess = "success"
	RunExitFailure = "failure"
)

// RunResult is the state of a job or a step.
type RunResult string

// The states of a job or a step.
const (
	RunResultQueued    RunResult = "queued"
	RunResultRunning   RunResult = "running"
	RunResultSuccess   RunResult = "success"
	RunResultFailure   RunResult = "failure"
	RunResultCancelled RunResult = "cancelled"
	RunResultSkipped   RunResult = "skipped"
)

// RunProgress describes a job or a step.
type RunProgress struct {
	// Name as the workflow shows it.
	Name string `json:"name"`
	// Result is queued, running, success, failure, cancelled or skipped.
	Result RunResult `json:"result"`
	// Tolerated marks a failure that continue-on-error forgave.
	// +optional
	Tolerated bool `json:"tolerated,omitempty"`
	// Message says why it failed or was skipped.
	// +optional
	Message string `json:"message,omitempty"`
	// StartTime is when it began.
	// +optional
	StartTime *metav1.MicroTime `json:"startTime,omitempty"`
	// CompletionTime is when it ended.
	// +optional
	CompletionTime *metav1.MicroTime `json:"completionTime,omitempty"`
}

// RunJob is one job, or one combination of a job's matrix.
type RunJob struct {
	// ID is unique in the run: the job's key, with a number for a leg of a matrix.
	ID          string `json:"id"`
	RunProgress `json:",inline"`
	// Needs lists the keys of the jobs that this one waited for.
	// +optional
	Needs []string `json:"needs,omitempty"`
	// Steps in the order in which they ran.
	// +optional
	Steps []RunProgress `json:"steps,omitempty"`
}

// RunAnnotation is a message from a step, in the shape of GitHub's check annotations.
type RunAnnotation struct {
	// Level is error, warning or notice.
	Level string `json:"annotation_level"`
	// Title heads the message.
	// +optional
	Title string `json:"title,omitempty"`
	// Message is the text.
	Message string `json:"message"`
	// Path of the file that it is about.
	// +optional
	Path string `json:"path,omitempty"`
	// StartLine is the first line that it is about.
	// +optional
	StartLine int64 `json:"start_line,omitempty"`
	// EndLine is the last line that it is about.
	// +optional
	EndLine int64 `json:"end_line,omitempty"`
}

// RunAction is a remote action that a run used.
type RunAction struct {
	// Uses is the reference as the workflow wrote it.
	Uses string `json:"uses"`
	// Commit is what the reference resolved to.
	Commit string `json:"commit"`
}
