package delivery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/controller/kit"
)

// backend runs builds: Sluice itself, or Argo.
type backend interface {
	// list returns the cached builds that name the delivery as their owner.
	list(ctx context.Context, delivery types.NamespacedName) ([]client.Object, error)
	// get reads a build afresh, and returns nil if there is none.
	get(ctx context.Context, key types.NamespacedName) (*build, error)
	// ready returns a *hold while builds cannot be created yet.
	ready(ctx context.Context, delivery *v1.ProjectDelivery) error
	create(ctx context.Context, order buildOrder) (*build, error)
}

// buildOrder is all that a backend needs to create a build.
type buildOrder struct {
	meta     metav1.ObjectMeta
	delivery *v1.ProjectDelivery
	attempt  v1.Attempt
	source   v1.Checkout
	targets  string
	// before is the revision that was built last, if any.
	before string
}

// hold is a wait that is no failure.
type hold struct {
	reason, message string
	recheck         time.Duration
	// blocked is true when only a person can end the wait.
	blocked bool
}

func (h *hold) Error() string { return h.message }

func (r *reconciler) backend(kind string) backend {
	if kind == v1.BuildKindArgo {
		return r.argo
	}
	return r.runs
}

func (p *pass) buildKey(name string) types.NamespacedName {
	return types.NamespacedName{Namespace: p.key.Namespace, Name: name}
}

// held says what the attempt would have to wait for. A build that exists
// already waits for nothing, whatever has become of its template.
func (p *pass) held(ctx context.Context, attempt v1.Attempt) (*hold, error) {
	backend := p.backend(buildKind(&p.delivery.Spec))
	err := backend.ready(ctx, p.delivery)
	held, waits := errors.AsType[*hold](err)
	if !waits {
		return nil, err
	}
	p.recheckIn(held.recheck)
	if cmp.Or(attempt.SourceIdentity, attempt.Revision) != "" {
		if existing, err := backend.get(ctx, p.buildKey(buildName(p.delivery.UID, attempt))); existing != nil || err != nil {
			return nil, err
		}
	}
	if held.blocked {
		p.notes.held = held
	}
	return held, nil
}

func (p *pass) wait(held *hold) {
	p.notes.held, p.status.Message = held, held.message
}

// start creates or adopts the attempt's build and records it. It returns nil while the build has to wait.
func (p *pass) start(ctx context.Context, attempt v1.Attempt) (*v1.Attempt, error) {
	attempt.Kind, attempt.Number = buildKind(&p.delivery.Spec), nextNumber(p.status)
	if attempt.Kind == "" {
		attempt.Phase, attempt.CreatedAt = v1.AttemptSucceeded, new(metav1.NewTime(p.now.Truncate(time.Second)))
	} else {
		if held, err := p.held(ctx, attempt); held != nil {
			p.wait(held)
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		attempt.WorkflowName = buildName(p.delivery.UID, attempt)
		if err := p.launch(ctx, &attempt); err != nil {
			return nil, err
		}
	}
	record(p.delivery, attempt, p.History)
	if attempt.Phase.Finished() {
		p.again()
	}
	return &attempt, nil
}

func (p *pass) launch(ctx context.Context, attempt *v1.Attempt) error {
	order, err := p.order(ctx, *attempt)
	if err != nil {
		return err
	}
	backend := p.backend(attempt.Kind)
	p.unsaved.Store(p.key, listedName{kind: attempt.Kind, name: attempt.WorkflowName})
	created, err := backend.create(ctx, order)
	if _, waits := errors.AsType[*hold](err); waits || apierrors.IsAlreadyExists(err) {
		if existing, getErr := backend.get(ctx, p.buildKey(attempt.WorkflowName)); existing != nil || getErr != nil {
			created, err = existing, getErr
		}
	}
	switch {
	case refusedForGood(err):
		attempt.Phase, attempt.Message = v1.AttemptFailed, kit.Truncate("the API server refused it: "+err.Error(), longestMessage)
	case err != nil:
		return fmt.Errorf("creating the %s %s: %w", attempt.Kind, attempt.WorkflowName, err)
	case !metav1.IsControlledBy(created, p.delivery):
		return fmt.Errorf("the %s %s exists and does not belong to this delivery; delete it", attempt.Kind, attempt.WorkflowName)
	default:
		refresh(attempt, created)
	}
	return nil
}

// refusedForGood is true when sending the same object again cannot help.
func refusedForGood(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err)
}

func (p *pass) order(ctx context.Context, attempt v1.Attempt) (buildOrder, error) {
	annotations := map[string]string{v1.SourceIdentityAnnotation: attempt.SourceIdentity, v1.BuildRetryOfAnnotation: attempt.RetryOf}
	if template := p.delivery.Spec.WorkflowTemplateRef; template != nil {
		annotations[v1.BuildTemplateAnnotation] = template.Name
	}
	order := buildOrder{meta: childMeta(p.delivery, attempt.WorkflowName, annotations), delivery: p.delivery, attempt: attempt, targets: p.settings.targets}
	maps.Copy(order.meta.Labels, map[string]string{v1.BuildPurposeLabel: "build", v1.BuildRecordKey: v1.BuildRecordPending})
	order.meta.Finalizers = []string{v1.BuildRecordKey}
	if attempt.Ref != "" {
		for _, outcome := range outcomes(continuousStatus(p.status).Attempt) {
			if outcome.Revision != attempt.Revision {
				order.before = outcome.Revision
			}
		}
	}
	var err error
	order.source, err = p.checkout(ctx, attempt.Revision)
	return order, err
}
