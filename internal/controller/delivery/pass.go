package delivery

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/controller/kit"
	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/source"
)

// pass is one reconciliation. It edits the delivery's status in memory and
// creates builds and Releases, each in a way that is safe to repeat.
type pass struct {
	*reconciler
	key      types.NamespacedName
	delivery *v1.ProjectDelivery
	status   *v1.ProjectDeliveryStatus
	now      time.Time

	settings settings
	origin   origin
	notes    notes
	recheck  time.Duration
}

func (p *pass) recheckIn(wait time.Duration) {
	if wait > 0 && (p.recheck == 0 || wait < p.recheck) {
		p.recheck = wait
	}
}

// again asks for another pass, after this one's status has been stored.
func (p *pass) again() { p.recheckIn(time.Millisecond) }

// run first follows what is under way, which no fault in the spec may stop,
// and then starts what is next. If that fails, only the first part is kept.
func (p *pass) run(ctx context.Context, builds []listedBuild) error {
	tracked, err := p.track(ctx, builds)
	if err == nil {
		err = p.trackRelease(ctx)
	}
	if err == nil {
		err = p.checkWebhook(ctx)
	}
	if err != nil {
		return err
	}
	kept := p.status.DeepCopy()
	if err = p.advance(ctx, tracked); err != nil {
		kept.LastHandledPoll = p.status.LastHandledPoll
		*p.status = *kept
	}
	if tracked != nil && tracked.Phase.Finished() {
		p.again()
	}
	return err
}

func (p *pass) advance(ctx context.Context, tracked *v1.Attempt) error {
	spec := &p.delivery.Spec
	err := p.readSpec(ctx)
	if err != nil || spec.Suspend || spec.Source.Continuous == nil {
		p.watchers.forget(p.key)
		p.notePoll()
	} else if tracked != nil {
		p.watchers.forget(p.key)
	}
	switch {
	case err != nil:
		return err
	case tracked != nil:
		p.status.Message = progressOf(tracked)
		return p.releaseBuilt(ctx, tracked)
	case spec.Suspend:
		p.status.Message = "suspended"
		return nil
	}
	if handled, err := p.retry(ctx); handled || err != nil {
		return err
	}
	if spec.Source.Continuous == nil {
		return p.point(ctx)
	}
	return p.continuous(ctx)
}

func (p *pass) readSpec(ctx context.Context) (err error) {
	if p.settings, err = readSpec(&p.delivery.Spec, p.PollInterval); err != nil {
		return err
	}
	p.origin, err = p.openOrigin(ctx)
	return err
}

func (p *pass) notePoll() { p.status.LastHandledPoll = p.delivery.Annotations[v1.PollAnnotation] }

func (p *pass) point(ctx context.Context) error {
	if p.status.Continuous != nil {
		clearCandidate(p.status.Continuous)
	}
	p.status.Message = "point revisions already attempted"
	if revision := nextPoint(p.delivery); revision != "" {
		started, err := p.start(ctx, v1.Attempt{Revision: revision})
		if err != nil {
			return err
		}
		if started != nil {
			p.status.Message = progressOf(started)
			return nil
		}
	}
	return p.releasePoints(ctx)
}

func (p *pass) continuous(ctx context.Context) error {
	continuous, ref := continuousStatus(p.status), p.delivery.Spec.Source.Continuous.Ref
	w := p.watchers.follow(p.key, p.query())
	pace := pace{debounce: p.settings.debounce, bucket: p.BucketInterval}
	held, err := p.held(ctx, v1.Attempt{Ref: ref, SourceIdentity: continuous.CandidateIdentity})
	if err != nil {
		p.notePoll()
		return err
	}
	ripe := pace.ripe(continuous, p.now)
	look := w.latest
	if ripe && held == nil {
		look = w.reread
	}
	seen := look()
	if seen == nil {
		p.notes.unread = true
		return nil
	}
	p.notePoll()
	if seen.err != nil {
		return sourceFailure(seen.err)
	}
	p.status.Source = &v1.SeenSource{Revision: seen.Revision, Identity: seen.Identity}
	known := pastOf(p.delivery, seen.SourceState)
	var next step
	if ripe && held == nil {
		next = confirm(continuous, *seen, known)
	} else {
		next = consider(continuous, *seen, known, pace, p.now)
	}
	if next.build {
		return p.buildCandidate(ctx, v1.Attempt{Ref: ref, Revision: seen.Revision, SourceIdentity: seen.Identity})
	}
	if held != nil && pace.ripe(continuous, p.now) {
		p.wait(held)
		return nil
	}
	if next.look {
		w.poke(time.Now())
	}
	p.status.Message = next.message
	p.recheckIn(next.recheck)
	return p.releaseSource(ctx)
}

func (p *pass) buildCandidate(ctx context.Context, attempt v1.Attempt) error {
	started, err := p.start(ctx, attempt)
	if started == nil || err != nil {
		return err
	}
	p.status.Message = progressOf(started)
	return p.releaseBuilt(ctx, started)
}

func (p *pass) query() query {
	q := query{
		owner:      p.delivery.UID,
		mirror:     p.origin.mirror,
		repository: p.origin.remote.URL,
		ref:        p.delivery.Spec.Source.Continuous.Ref,
		paths:      strings.Join(p.settings.paths, "\x00"),
		interval:   p.settings.poll,
		poll:       p.delivery.Annotations[v1.PollAnnotation],
	}
	if workflow := p.delivery.Spec.Workflow; workflow != nil {
		q.workflow = workflow.Path
	}
	return q
}

// sourceFailure is stalled because the watch backs off and retries by itself, and wakes the delivery with any news.
func sourceFailure(err error) error {
	if _, exceeded := errors.AsType[*limits.ExceededError](err); exceeded {
		return kit.Stalled("LimitExceeded", err)
	}
	if reason := source.ReasonOf(err); reason != source.FileNotFound {
		return kit.Stalled(string(reason), err)
	}
	return kit.Stalled("WorkflowNotFound", fmt.Errorf("spec.workflow.path: %w", err))
}
