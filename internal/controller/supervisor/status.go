package supervisor

import (
	"encoding/json"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/actions/report"
	"sluice.dev/sluice/internal/controller/kit"
)

// Bounds on what a workflow can put into a status. The log has the rest.
const (
	maxMessage     = 4 << 10
	maxLabel       = 256
	maxAnnotations = 50
	// maxObject leaves room below etcd's limit of 1.5 MiB for managed fields.
	maxObject = 1 << 20
)

func microTime(t time.Time) *metav1.MicroTime {
	if t.IsZero() {
		return nil
	}
	return new(metav1.NewMicroTime(t.Truncate(time.Microsecond)))
}

func observe(run Run, now time.Time) (*v1.RunStatus, kit.Conditions) {
	status := run.RunStatus()
	return status, kit.Observe(&status.CommonStatus, run.GetGeneration(), now)
}

func markPending(run Run, reason, message string, now time.Time) {
	status, conditions := observe(run, now)
	status.Phase, status.Message, status.Jobs = v1.RunPending, kit.Truncate(message, maxMessage), nil
	if reason == v1.RunReasonQueued && status.QueuedTime == nil {
		status.QueuedTime = microTime(now)
	}
	conditions.Remove(v1.RunConditionRunning)
	conditions.NotReady(reason, status.Message)
}

func markRunning(run Run, id string, now time.Time) {
	status, conditions := observe(run, now)
	// The run ID, unlike the phase, also shows a restart that passed through Pending.
	if status.RunID != "" || status.Phase == v1.RunRunning {
		status.Restarts++
		conditions.Set(v1.RunConditionRestarted, true, v1.RunReasonRestarted, "an earlier execution was interrupted, so the run began again")
	}
	if status.StartTime == nil {
		status.StartTime = microTime(now)
	}
	status.Phase, status.RunID, status.Message, status.Jobs = v1.RunRunning, id, "the workflow is executing", nil
	conditions.Set(v1.RunConditionRunning, true, v1.RunReasonExecuting, status.Message)
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type: v1.ConditionReady, Status: metav1.ConditionUnknown, Reason: v1.RunReasonExecuting, Message: status.Message,
		ObservedGeneration: status.ObservedGeneration, LastTransitionTime: metav1.NewTime(now.Truncate(time.Second)),
	})
}

// outcome is all that a final status is made from.
type outcome struct {
	ending ending
	at     time.Time
	// result is nil if no workflow ran to a report.
	result  *report.Run
	jobs    []report.Job
	console string
}

// markFinished returns the result if it is what decided the status.
func markFinished(run Run, done outcome) *report.Run {
	end, decisive := done.ending, done.result
	if stopped, asked := stopEnding(run.Control()); asked {
		end = stopped
	}
	if end.reason != v1.RunReasonComplete && end.reason != v1.RunReasonFailed {
		decisive = nil
	}
	status, conditions := observe(run, done.at)
	status.Phase, status.Message, status.CompletionTime = end.phase, kit.Truncate(end.message, maxMessage), microTime(done.at)
	if status.StartTime == nil {
		status.StartTime = status.CompletionTime
	}
	status.Jobs, status.ConsoleOutput = jobStatuses(done.jobs), done.console
	if done.result != nil {
		copyResult(status, done.result)
	}
	conditions.Remove(v1.RunConditionRunning)
	switch end.phase {
	case v1.RunSucceeded:
		status.ExitStatus = v1.RunExitSuccess
		conditions.Set(v1.RunConditionComplete, true, end.reason, status.Message)
	case v1.RunCancelled:
		// The two conditions are named as their reasons are.
		status.ExitStatus = v1.RunExitFailure
		conditions.Set(end.reason, true, end.reason, status.Message)
	default:
		status.ExitStatus = v1.RunExitFailure
		conditions.Set(v1.RunConditionFailed, true, end.reason, status.Message)
		if end.reason != v1.RunReasonFailed || len(status.Annotations[string(report.Error)]) == 0 {
			annotate(status, report.Annotation{Level: report.Error, Title: end.reason, Message: status.Message})
		}
	}
	conditions.Set(v1.ConditionReady, end.phase == v1.RunSucceeded, end.reason, status.Message)
	return decisive
}

func copyResult(status *v1.RunStatus, result *report.Run) {
	for job, outputs := range result.Outputs {
		if len(outputs) > 0 {
			if status.Outputs == nil {
				status.Outputs = map[string]map[string]string{}
			}
			status.Outputs[job] = maps.Clone(outputs) // decoding the API's answer writes into it
		}
	}
	for _, annotation := range result.Annotations {
		if len(status.Annotations[string(annotation.Level)]) < maxAnnotations {
			annotate(status, annotation)
		}
	}
	for _, action := range result.Actions {
		status.Actions = append(status.Actions, v1.RunAction{Uses: action.Uses, Commit: action.Commit})
	}
}

func annotate(status *v1.RunStatus, annotation report.Annotation) {
	if status.Annotations == nil {
		status.Annotations = map[string][]v1.RunAnnotation{}
	}
	level := string(annotation.Level)
	status.Annotations[level] = append(status.Annotations[level], v1.RunAnnotation{
		Level: level, Title: kit.Truncate(annotation.Title, maxLabel), Message: kit.Truncate(annotation.Message, maxMessage),
		Path: kit.Truncate(annotation.File, maxLabel), StartLine: int64(annotation.Line), EndLine: int64(annotation.EndLine),
	})
}

func jobStatuses(jobs []report.Job) []v1.RunJob {
	var statuses []v1.RunJob
	for _, job := range jobs {
		status := v1.RunJob{ID: job.Key, Needs: job.Needs, RunProgress: progressStatus(job.Name, job.Progress)}
		for _, step := range job.Steps {
			status.Steps = append(status.Steps, progressStatus(step.Name, step.Progress))
		}
		statuses = append(statuses, status)
	}
	return statuses
}

func progressStatus(name string, progress report.Progress) v1.RunProgress {
	return v1.RunProgress{
		Name: kit.Truncate(name, maxLabel), Result: v1.RunResult(progress.Status), Tolerated: progress.Tolerated,
		Message:   kit.Truncate(progress.Reason, 2*maxLabel),
		StartTime: microTime(progress.Started), CompletionTime: microTime(progress.Finished),
	}
}

func encodedSize[T any](value T) int {
	encoded, _ := json.Marshal(value) // API objects and maps of strings always encode
	return len(encoded)
}

// fit drops detail until the API can store the run, since a status that it
// always refuses would leave the run unfinished for ever.
func fit(run Run) {
	status := run.RunStatus()
	dropSteps := func() {
		for i := range status.Jobs {
			status.Jobs[i].Steps = nil
		}
	}
	for _, drop := range []func(){dropSteps, func() { status.ConsoleOutput = "" }, func() { status.Annotations = nil }, func() { status.Jobs = nil }} {
		if encodedSize(run) <= maxObject {
			return
		}
		drop()
	}
}
