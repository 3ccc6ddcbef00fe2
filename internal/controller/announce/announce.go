// Package announce records Kubernetes events for what has happened to builds,
// policy runs and Compositions. It reads stored statuses, so an event never
// tells of a write that failed, and a restart repeats none.
package announce

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/controller/kit"
)

// maxNote is the API server's limit.
const maxNote = 1024

type happening struct {
	reason, note string
	bad          bool
}

// Setup starts the recording with the manager.
func Setup(ctx context.Context, mgr manager.Manager) error {
	return errors.Join(
		follow(ctx, mgr, &v1.BuildRun{}, "Build", ofBuild),
		follow(ctx, mgr, &v1.PolicyWorkflowRun{}, "Judge", ofPolicyRun),
		follow(ctx, mgr, &v1.Composition{}, "Apply", ofComposition),
	)
}

func follow[T client.Object](ctx context.Context, mgr manager.Manager, kind T, action string, between func(before, after T) []happening) error {
	informer, err := mgr.GetCache().GetInformer(ctx, kind)
	if err != nil {
		return err
	}
	recorder := mgr.GetEventRecorder(v1.FieldManager)
	_, err = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(before, after any) {
		for _, event := range between(before.(T), after.(T)) {
			severity := corev1.EventTypeNormal
			if event.bad {
				severity = corev1.EventTypeWarning
			}
			recorder.Eventf(after.(T), nil, severity, event.reason, action, "%s", kit.Truncate(event.note, maxNote))
		}
	}})
	return err
}

func ended(before, after *v1.RunStatus) bool {
	return !before.Phase.Finished() && after.Phase.Finished()
}

func sentence(parts ...string) string { return strings.TrimSuffix(strings.Join(parts, ": "), ": ") }

func ofBuild(before, after *v1.BuildRun) []happening {
	status := after.RunStatus()
	if !ended(before.RunStatus(), status) {
		return nil
	}
	return []happening{{reason: "Build" + string(status.Phase), note: sentence("the build has ended", status.Message), bad: status.Phase != v1.RunSucceeded}}
}

func ofPolicyRun(before, after *v1.PolicyWorkflowRun) []happening {
	switch status := after.Status; {
	case !ended(before.RunStatus(), after.RunStatus()):
		return nil
	case status.Verdict == v1.VerdictAllow:
		return []happening{{reason: "Allowed", note: "the verdict is Allow"}}
	case len(status.Violations) > 0:
		return []happening{{reason: "Denied", note: sentence("the verdict is Deny", strings.Join(status.Violations, "; ")), bad: true}}
	default:
		return []happening{{reason: "Denied", note: sentence("the verdict is Deny", status.Message), bad: true}}
	}
}

func ofComposition(before, after *v1.Composition) (events []happening) {
	was, is := before.Status, after.Status
	if is.Applied != nil && (was.Applied == nil || was.Applied.Plan.Digest != is.Applied.Plan.Digest) {
		events = append(events, happening{reason: "Applying", note: fmt.Sprintf("the plan %s is allowed, and is being applied", is.Applied.Plan.Digest)})
	}
	ready := meta.FindStatusCondition(is.Conditions, v1.ConditionReady)
	if ready == nil || was.Simplified.Status == is.Simplified.Status && len(events) == 0 {
		return events
	}
	switch summary := is.Simplified.Status; summary {
	case v1.CompositionReady, v1.CompositionAwaitingApproval, v1.CompositionSuspended:
		events = append(events, happening{reason: string(summary), note: ready.Message})
	case v1.CompositionDenied, v1.CompositionBlocked:
		events = append(events, happening{reason: string(summary), note: ready.Message, bad: true})
	default:
	}
	return events
}
