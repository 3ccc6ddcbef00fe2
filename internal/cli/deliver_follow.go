package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/source"
	"sluice.dev/sluice/internal/timeline"
)

// deliveryState is a delivery with the build and the Release of its newest source state, where it has them.
type deliveryState struct {
	delivery *v1.ProjectDelivery
	build    *v1.BuildRun
	release  *v1.Release
}

func (c *connection) readDelivery(ctx context.Context, name string) (deliveryState, error) {
	state := deliveryState{delivery: &v1.ProjectDelivery{}}
	if err := c.Get(ctx, c.key(name), state.delivery); err != nil {
		return state, fmt.Errorf("reading the delivery: %w", err)
	}
	seen := state.delivery.Status.Source
	if seen == nil {
		return state, nil
	}
	var err error
	if state.build, err = readIfPresent[v1.BuildRun](ctx, c, seen.Build); err != nil {
		return state, err
	}
	state.release, err = readIfPresent[v1.Release](ctx, c, seen.Release)
	return state, err
}

// readIfPresent returns nil for an empty name, and for an object that retention has removed.
func readIfPresent[T any, P interface {
	*T
	client.Object
}](ctx context.Context, c *connection, name string) (P, error) {
	if name == "" {
		return nil, nil
	}
	object := P(new(T))
	if err := c.Get(ctx, c.key(name), object); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}

// awaitingApproval returns the stage that waits for a person, or nil.
func (s deliveryState) awaitingApproval() *v1.StageStatus {
	if s.release == nil || s.release.Status.Phase != v1.ReleaseAwaitingApproval {
		return nil
	}
	for _, stage := range s.release.Status.Stages {
		if stage.Rollback != nil {
			stage.Rollout = stage.Rollback.Rollout // the way back can need an approval too
		}
		if stage.Phase == v1.StageAwaitingApproval && stage.Plan != nil {
			return &stage
		}
	}
	return nil
}

// follower tracks one submission from its snapshot to a result.
type follower struct {
	*deliverCommand
	conn      *connection
	submitted *submission
	retried   bool
	// approved holds the digests that the user has approved, whose stages may still read as waiting.
	approved []string
	state    deliveryState
}

func (d *deliverCommand) follow(ctx context.Context, conn *connection, submitted *submission) (*deliveryResult, error) {
	f := &follower{deliverCommand: d, conn: conn, submitted: submitted}
	defer d.display.Show()
	for {
		if err := conn.until(ctx, func() (bool, error) { return f.look(ctx) }, &v1.ProjectDeliveryList{}, &v1.BuildRunList{}, &v1.ReleaseList{}); err != nil {
			return nil, err
		}
		again, err := f.intervene(ctx)
		if err != nil {
			return nil, err
		}
		if !again {
			return newDeliveryResult(f.state, submitted.revision, f.changed()), nil
		}
	}
}

// look shows what has happened so far, and reports whether the delivery has come to rest.
func (f *follower) look(ctx context.Context) (atRest bool, err error) {
	if f.state, err = f.conn.readDelivery(ctx, f.submitted.GetName()); err != nil {
		return false, err
	}
	delivery := f.state.delivery
	status := delivery.Status
	if delivery.Annotations[v1.PollAnnotation] != f.submitted.poll && status.Source != nil &&
		status.LastHandledPoll == delivery.Annotations[v1.PollAnnotation] && status.Source.Revision != f.submitted.revision {
		return false, fmt.Errorf("another `sluice deliver` has given %s a newer snapshot; see `sluice get releases`", delivery.Name)
	}
	if status.ObservedGeneration < delivery.Generation {
		return false, nil
	}
	if status.Phase == v1.DeliverySuspended {
		return true, nil
	}
	if status.LastHandledPoll != delivery.Annotations[v1.PollAnnotation] {
		return false, nil
	}
	if status.Phase != v1.DeliveryError && (status.Source == nil || status.Source.Revision != f.submitted.revision) {
		return false, nil
	}
	atRest = status.Phase == v1.DeliveryDelivered || status.Phase == v1.DeliveryFailed || status.Phase == v1.DeliveryError
	if stage := f.state.awaitingApproval(); stage != nil {
		atRest = !slices.Contains(f.approved, stage.Plan.Digest)
	}
	if !atRest || f.changed() {
		f.display.Show(f.steps()...)
	}
	return atRest, nil
}

// changed is false when the snapshot led to the very build and Release that the delivery already had, in the same state.
func (f *follower) changed() bool {
	before, now := f.submitted.before, f.state.delivery.Status
	return before.Source == nil || now.Source == nil || before.Phase != now.Phase || before.Source.Identity != now.Source.Identity ||
		before.Source.Build != now.Source.Build || before.Source.Release != now.Source.Release
}

func (f *follower) steps() []timeline.Step {
	steps := []timeline.Step{f.submitted.snapshot}
	if build := f.state.build; build != nil {
		if finished := build.Status.CompletionTime; finished != nil && finished.Time.Before(f.submitted.snapshot.Start) {
			steps = append(steps, timeline.Step{
				Key: f.submitted.revision + "/build", Group: "build", State: timeline.Skipped,
				Title: "this state was built before, at " + source.Short(build.Spec.Source.Revision),
			})
		} else {
			steps = append(steps, timeline.OfBuild(build)...)
		}
	}
	if f.state.release != nil {
		steps = append(steps, timeline.OfRelease(f.state.release)...)
	}
	return steps
}

// intervene retries or approves where the user wants that, and reports whether there is more to follow.
func (f *follower) intervene(ctx context.Context) (again bool, err error) {
	if stage := f.state.awaitingApproval(); stage != nil {
		approved, err := f.askApproval(ctx, f.conn, f.state.delivery.Name, stage.Name)
		f.approved = append(f.approved, approved)
		return approved != "", err
	}
	status := f.state.delivery.Status
	if !f.retry || f.retried || f.changed() || status.Phase != v1.DeliveryFailed {
		return false, nil
	}
	f.retried = true
	_, err = f.conn.operator().RequestRetry(ctx, f.state.delivery, cmp.Or(status.Source.Release, status.Source.Build))
	return true, err
}
