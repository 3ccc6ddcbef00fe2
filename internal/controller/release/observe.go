package release

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/controller/kit"
)

// pollInterval is for the few waits that no watch ends.
const pollInterval = 2 * time.Second

// world is one delivery as a pass saw it. Deciding edits the statuses in history, and does no I/O.
type world struct {
	delivery *v1.ProjectDelivery
	history  History
	// stored has each Release as it was read, by name.
	stored map[string]*v1.Release
	// compositions has the delivery's own, and any other that has a stage's name, by name.
	compositions map[string]*v1.Composition

	now time.Time
	// started is when this controller began. No deadline counts the time before it in full.
	started time.Time
	recheck time.Duration
}

func (r *reconciler) observe(ctx context.Context, key client.ObjectKey) (*world, error) {
	w := &world{
		delivery: &v1.ProjectDelivery{}, stored: map[string]*v1.Release{}, compositions: map[string]*v1.Composition{},
		now: r.Clock.Now().Truncate(time.Microsecond), started: r.started,
	}
	if err := r.api.Get(ctx, key, w.delivery); err != nil || w.delivery.DeletionTimestamp != nil {
		return nil, client.IgnoreNotFound(err)
	}
	ofDelivery := []client.ListOption{client.InNamespace(key.Namespace), client.MatchingFields{deliveryIndex: key.Name}}
	var releases v1.ReleaseList
	if err := r.api.List(ctx, &releases, ofDelivery...); err != nil {
		return nil, fmt.Errorf("listing Releases: %w", err)
	}
	w.history = HistoryOf(w.delivery, releases.Items)
	for _, release := range w.history {
		w.stored[release.Name] = release.DeepCopy()
	}
	var compositions v1.CompositionList
	if err := r.api.List(ctx, &compositions, ofDelivery...); err != nil {
		return nil, fmt.Errorf("listing Compositions: %w", err)
	}
	for i := range compositions.Items {
		w.compositions[compositions.Items[i].Name] = &compositions.Items[i]
	}
	if w.hasRemovedStage() {
		// A removal cannot be undone, and the cached delivery may be older than its newest Release.
		current := &v1.ProjectDelivery{}
		if err := r.live.Get(ctx, key, current); err != nil || current.UID != w.delivery.UID {
			return nil, client.IgnoreNotFound(err)
		}
		w.delivery = current
	}
	return w, r.observeNamesakes(ctx, w)
}

func (r *reconciler) observeNamesakes(ctx context.Context, w *world) error {
	for _, stage := range w.delivery.Spec.Stages {
		name := v1.StageComposition(w.delivery.Name, stage.Name)
		if w.compositions[name] != nil {
			continue
		}
		composition := &v1.Composition{}
		if err := r.api.Get(ctx, client.ObjectKey{Namespace: w.delivery.Namespace, Name: name}, composition); err == nil {
			w.compositions[name] = composition
		} else if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("reading Composition %s: %w", name, err)
		}
	}
	return nil
}

func (w *world) hasRemovedStage() bool {
	for _, composition := range w.compositions {
		if w.owns(composition) && w.configured(composition.Name) == nil {
			return true
		}
	}
	newest := w.history.Newest()
	return newest != nil && slices.ContainsFunc(newest.Spec.Stages, func(stage v1.Stage) bool {
		return w.configured(v1.StageComposition(w.delivery.Name, stage.Name)) == nil
	})
}

// configured returns the delivery's present stage for a Composition's name, or nil.
func (w *world) configured(composition string) *v1.Stage {
	for i, stage := range w.delivery.Spec.Stages {
		if v1.StageComposition(w.delivery.Name, stage.Name) == composition {
			return &w.delivery.Spec.Stages[i]
		}
	}
	return nil
}

func (w *world) owns(composition *v1.Composition) bool {
	return composition != nil && composition.DeletionTimestamp == nil && metav1.IsControlledBy(composition, w.delivery)
}

func (w *world) stamp() *metav1.MicroTime { return new(metav1.NewMicroTime(w.now)) }

func (w *world) recheckAt(moment time.Time) {
	if wait := kit.Until(moment, w.now); w.recheck == 0 || wait < w.recheck {
		w.recheck = wait
	}
}
