package delivery

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/controller/kit"
)

// releaseDigestAnnotation lets a Release that was created and never recorded be recognised.
const releaseDigestAnnotation = v1.Group + "/release-digest"

func releaseChanged(update event.UpdateEvent) bool {
	before, after := update.ObjectOld.(*v1.Release), update.ObjectNew.(*v1.Release)
	return before.Status.Phase != after.Status.Phase || before.Status.Message != after.Status.Message
}

// releasesOf returns a delivery's cached Releases, oldest first.
func releasesOf(ctx context.Context, cached client.Reader, delivery *v1.ProjectDelivery) ([]v1.Release, error) {
	var list v1.ReleaseList
	if err := cached.List(ctx, &list, client.InNamespace(delivery.Namespace), client.MatchingFields{ownerIndex: delivery.Name}); err != nil {
		return nil, fmt.Errorf("listing the delivery's Releases: %w", err)
	}
	releases := slices.DeleteFunc(list.Items, func(release v1.Release) bool { return !metav1.IsControlledBy(&release, delivery) })
	slices.SortFunc(releases, func(a, b v1.Release) int { return cmp.Compare(a.Spec.Sequence, b.Spec.Sequence) })
	return releases, nil
}

// trackRelease brings the summary of the latest Release up to date.
func (p *pass) trackRelease(ctx context.Context) error {
	releases, err := releasesOf(ctx, p.client, p.delivery)
	if err != nil {
		return err
	}
	latest := p.status.Release
	if len(releases) > 0 && (latest == nil || releases[len(releases)-1].Spec.Sequence >= latest.Sequence) {
		p.noteRelease(&releases[len(releases)-1])
	} else if latest != nil && !latest.Phase.Finished() {
		if err := p.api.Get(ctx, p.buildKey(latest.Name), &v1.Release{}); apierrors.IsNotFound(err) {
			latest.Phase, latest.Message = v1.ReleaseFailed, "it was deleted before it finished"
		} else if err != nil {
			return fmt.Errorf("reading the Release %s: %w", latest.Name, err)
		}
	}
	if p.status.Release != nil && len(p.delivery.Spec.Stages) == 0 {
		// The stages' Compositions go with them, so the same stages need a new Release if they come back.
		p.status.Release.Digest = ""
	}
	return nil
}

func (p *pass) noteRelease(release *v1.Release) {
	if latest := p.status.Release; latest == nil || latest.Name != release.Name {
		p.status.Release = &v1.DeliveryRelease{Name: release.Name, Sequence: release.Spec.Sequence, Revision: release.Spec.Revision,
			Identity: release.Annotations[v1.SourceIdentityAnnotation], Digest: release.Annotations[releaseDigestAnnotation]}
		if retried := release.Annotations[v1.BuildRetryOfAnnotation]; retried != "" {
			p.status.LastHandledRetry = retried
			p.conditions().Set(v1.DeliveryConditionRetry, true, "Accepted", fmt.Sprintf("the Release %s is made again as %s", retried, release.Name))
		}
	}
	p.status.Release.Phase = cmp.Or(release.Status.Phase, v1.ReleaseProgressing)
	p.status.Release.Message = kit.Truncate(release.Status.Message, longestMessage)
}

// releaseBuilt releases a build in the pass that sees it succeed, before the
// source is read again. Otherwise a branch that moves faster than it builds would never be released.
func (p *pass) releaseBuilt(ctx context.Context, attempt *v1.Attempt) error {
	spec := &p.delivery.Spec
	switch {
	case spec.Suspend:
		return nil
	case spec.Source.Continuous == nil:
		return p.releasePoints(ctx)
	case attempt.Phase != v1.AttemptSucceeded, attempt.Ref != spec.Source.Continuous.Ref,
		cmp.Or(attempt.Input[v1.BuildInputRepository], p.origin.remote.URL) != p.origin.remote.URL:
		return nil
	}
	return p.releaseSource(ctx)
}

// releaseSource releases the state that the source is in, if it has been built, be it long ago.
func (p *pass) releaseSource(ctx context.Context) error {
	built := pastOfSource(p.delivery).succeeded
	if built == nil || len(p.delivery.Spec.Stages) == 0 {
		return nil
	}
	return p.release(ctx, shipment{ref: p.delivery.Spec.Source.Continuous.Ref, revision: p.status.Source.Revision,
		identity: p.status.Source.Identity, build: *built})
}

// releasePoints releases the built revisions one after another, since a newer
// Release would supersede an unfinished one. With none left it keeps the last one's stages current.
func (p *pass) releasePoints(ctx context.Context) error {
	if len(p.delivery.Spec.Stages) == 0 {
		return nil
	}
	latest, points := p.status.Release, p.status.Points
	index := slices.IndexFunc(points, func(point v1.Attempt) bool { return awaitsRelease(p.delivery, point) })
	if index >= 0 && latest != nil && !latest.Phase.Finished() && latest.Identity != points[index].Revision {
		index = -1
	}
	if index < 0 && latest != nil {
		index = slices.IndexFunc(points, func(point v1.Attempt) bool { return point.Release == latest.Name })
	}
	if index < 0 {
		return nil
	}
	if err := p.release(ctx, pointShipment(&points[index])); err != nil {
		return err
	}
	for i := range points {
		if i != index && points[i].Release != "" {
			points[i].Outputs = nil // they live on in the Release
		}
	}
	points[index].Release = p.status.Release.Name
	return nil
}

func awaitsRelease(delivery *v1.ProjectDelivery, point v1.Attempt) bool {
	return point.Phase == v1.AttemptSucceeded && point.Release == "" && slices.Contains(delivery.Spec.Source.Point.Revisions, point.Revision)
}

// pointShipment names the commit that was built, since a tag may have moved.
func pointShipment(point *v1.Attempt) shipment {
	return shipment{revision: cmp.Or(point.Commit, point.Revision), identity: point.Revision, build: outcomeOf(point)}
}

// repeatRelease makes the latest Release again, if it is still the one that should run.
func (p *pass) repeatRelease(ctx context.Context) (repeated bool, err error) {
	latest := p.status.Release
	if len(p.delivery.Spec.Stages) == 0 {
		return false, nil
	}
	if continuous := p.delivery.Spec.Source.Continuous; continuous != nil {
		built := pastOf(p.delivery, v1.SourceState{Revision: latest.Revision, Identity: latest.Identity}).succeeded
		if built == nil {
			return false, nil
		}
		return true, p.release(ctx, shipment{ref: continuous.Ref, revision: latest.Revision, identity: latest.Identity, build: *built, retryOf: latest.Name})
	}
	index := slices.IndexFunc(p.status.Points, func(point v1.Attempt) bool { return point.Release == latest.Name })
	if index < 0 {
		return false, nil
	}
	again := pointShipment(&p.status.Points[index])
	again.retryOf = latest.Name
	err = p.release(ctx, again)
	p.status.Points[index].Release = p.status.Release.Name
	return true, err
}

// shipment is a built state on its way into a Release.
type shipment struct {
	ref, revision, identity string
	build                   v1.BuildOutcome
	// retryOf names the Release that is made again.
	retryOf string
}

// release makes sure that the latest Release is of this shipment and the present stages.
func (p *pass) release(ctx context.Context, item shipment) error {
	spec := &p.delivery.Spec
	digest, err := contentHash([]any{p.origin.remote.URL, spec.Source.SecretRef, item.ref, item.identity, item.build.WorkflowName, spec.Stages})
	if err != nil {
		return err
	}
	var sequence int64
	if p.status.Release != nil {
		sequence = p.status.Release.Sequence
	}
	for latest := p.status.Release; latest == nil || latest.Digest != digest || latest.Name == item.retryOf; latest = p.status.Release {
		sequence++
		release, err := p.newRelease(ctx, item, digest, sequence)
		if err != nil {
			return err
		}
		if err = p.client.Create(ctx, release); apierrors.IsAlreadyExists(err) {
			release = &v1.Release{}
			err = p.api.Get(ctx, p.buildKey(releaseName(p.delivery.Name, sequence)), release)
		}
		if err != nil {
			return fmt.Errorf("creating the Release %s: %w", releaseName(p.delivery.Name, sequence), err)
		}
		// A name that an earlier delivery of this name still holds is passed over.
		if metav1.IsControlledBy(release, p.delivery) {
			p.noteRelease(release)
		}
	}
	return nil
}

func (p *pass) newRelease(ctx context.Context, item shipment, digest string, sequence int64) (*v1.Release, error) {
	commit, err := p.checkout(ctx, item.revision)
	if err != nil {
		return nil, err
	}
	release := &v1.Release{
		ObjectMeta: childMeta(p.delivery, releaseName(p.delivery.Name, sequence), map[string]string{
			v1.SourceIdentityAnnotation: item.identity, releaseDigestAnnotation: digest, v1.BuildRetryOfAnnotation: item.retryOf}),
		Spec: v1.ReleaseSpec{Delivery: p.delivery.Name, Sequence: sequence, Repository: commit.Repository, Ref: item.ref,
			Revision: commit.Revision, Commit: p.origin.describe(commit.Revision), SecretRef: commit.SecretRef, Stages: p.delivery.Spec.Stages},
	}
	if item.build.WorkflowName != "" {
		release.Spec.Build = &v1.ReleaseBuild{Name: item.build.WorkflowName, Revision: item.build.Revision, Outputs: item.build.Outputs}
	}
	// The client decodes its answer into the object, which must not share the delivery's stages.
	return release.DeepCopy(), nil
}
