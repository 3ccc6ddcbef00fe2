package caller

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sluice.dev/sluice/api/v1alpha1"
)

// cancelLimit bounds the request by which a caller that gives up cancels its run.
const cancelLimit = 5 * time.Second

// Session is a Caller that can also wait.
type Session struct {
	Caller
	watcher client.WithWatch
}

// Open waits until the caller's engine is open, or ctx ends. With no engine,
// or a default one that the first run will bring about, it waits for nothing.
func Open(ctx context.Context, api client.WithWatch, caller Caller) (*Session, error) {
	caller.API = api
	s := &Session{Caller: caller, watcher: api}
	if s.Engine == "" {
		return s, nil
	}
	err := s.until(ctx, &v1.PolicyEngineList{}, s.Engine, func() (bool, error) {
		engine := &v1.PolicyEngine{}
		if err := api.Get(ctx, client.ObjectKey{Namespace: s.Namespace, Name: s.Engine}, engine); err != nil {
			return apierrors.IsNotFound(err) && s.Engine == v1.DefaultName, client.IgnoreNotFound(err)
		}
		return isOpen(engine), nil
	})
	if err != nil {
		return nil, fmt.Errorf("waiting for the PolicyEngine %q: %w", s.Engine, err)
	}
	return s, nil
}

// isOpen is true for an engine that answers runs, if only by failing them with its trouble.
func isOpen(engine *v1.PolicyEngine) bool {
	ready := meta.FindStatusCondition(engine.Status.Conditions, v1.ConditionReady)
	return engine.DeletionTimestamp == nil && !engine.Spec.Suspend && ready != nil && ready.Reason != v1.EngineReasonSuspended
}

// Wait returns a run once it has finished, and shows each state before that to
// progress. If ctx ends first, it cancels the run.
func (s *Session) Wait(ctx context.Context, name string, progress func(*v1.PolicyWorkflowRun)) (*v1.PolicyWorkflowRun, error) {
	var run *v1.PolicyWorkflowRun
	err := s.until(ctx, &v1.PolicyWorkflowRunList{}, name, func() (bool, error) {
		current, err := s.Status(ctx, name)
		if err != nil {
			return false, err
		}
		if run != nil && current.UID != run.UID {
			return false, fmt.Errorf("the run %q was replaced by another of its name", name)
		}
		if run = current; !run.Status.Phase.Finished() {
			progress(run)
		}
		return run.Status.Phase.Finished(), nil
	})
	if err == nil {
		return run, nil
	}
	if ctx.Err() != nil {
		err = errors.Join(context.Cause(ctx), s.giveUp(context.WithoutCancel(ctx), name))
	}
	return nil, err
}

func (s *Session) giveUp(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, cancelLimit)
	defer cancel()
	run, err := s.Status(ctx, name)
	if err != nil || run.Status.Phase.Finished() {
		return client.IgnoreNotFound(err)
	}
	return Cancel(ctx, s.API, run)
}

// Cancel asks this very run to stop. One that is gone is no error.
func Cancel(ctx context.Context, api client.Writer, run *v1.PolicyWorkflowRun) error {
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"cancel":true}}`, run.UID)
	if err := api.Patch(ctx, run.DeepCopy(), client.RawPatch(types.MergePatchType, patch)); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("cancelling the run %q: %w", run.Name, err)
	}
	return nil
}

// until checks now and after each change of the named object. The watch opens first, so no change is missed.
func (s *Session) until(ctx context.Context, kind client.ObjectList, name string, check func() (bool, error)) error {
	for ctx.Err() == nil {
		events, err := s.watcher.Watch(ctx, kind, client.InNamespace(s.Namespace), client.MatchingFields{"metadata.name": name},
			&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
		if err != nil {
			return err
		}
		for open := true; open; _, open = <-events.ResultChan() {
			if done, err := check(); done || err != nil {
				events.Stop()
				return err
			}
		}
		events.Stop()
	}
	return context.Cause(ctx)
}
