// Package caller lets triggers and commands run policies. It works through the
// API alone, so a caller may live in any process and has only its own rights.
package caller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	v1 "sluice.dev/sluice/api/v1alpha1"
)

// Caller starts and reads the runs of one engine.
type Caller struct {
	API       client.Client
	Namespace string
	// Engine is the engine that runs are pinned to. Empty leaves the choice to each run's policy.
	Engine string
	// Owner, if it is in Namespace, owns the runs.
	Owner client.Object
	// Scope lists the policies that may be run: names, or prefixes that end in "*".
	Scope []string
}

// Request asks for one run.
type Request struct {
	Name string
	// Policy is the name of the stored policy, or the caller's name for an inline one.
	Policy              string
	Labels, Annotations map[string]string
	Spec                v1.PolicyWorkflowRunSpec
}

func (c Caller) permits(policy string) bool {
	return slices.ContainsFunc(c.Scope, func(pattern string) bool {
		prefix, open := strings.CutSuffix(pattern, "*")
		return pattern == policy || open && strings.HasPrefix(policy, prefix)
	})
}

// Run creates a run. It is safe to repeat: a run of that name and policy that the caller can see is returned.
func (c Caller) Run(ctx context.Context, request Request) (*v1.PolicyWorkflowRun, error) {
	switch ref := request.Spec.WorkflowRef; {
	case request.Name == "" || request.Policy == "":
		return nil, errors.New("a run needs a name and a policy")
	case ref != "" && ref != request.Policy:
		return nil, fmt.Errorf("the policy %q was asked for, but workflowRef is %q", request.Policy, ref)
	case !c.permits(request.Policy):
		return nil, fmt.Errorf("this caller may not run the policy %q", request.Policy)
	}
	run := &v1.PolicyWorkflowRun{Spec: *request.Spec.DeepCopy(), ObjectMeta: metav1.ObjectMeta{
		Namespace: c.Namespace, Name: request.Name, Labels: request.Labels, Annotations: request.Annotations,
		Finalizers: []string{v1.RunFinalizer}, // saves the controller a write
	}}
	if run.Spec.EngineRef = c.Engine; run.Spec.Workflow == nil {
		run.Spec.WorkflowRef = request.Policy
	}
	if c.Owner != nil && c.Owner.GetNamespace() == c.Namespace {
		if err := controllerutil.SetControllerReference(c.Owner, run, c.API.Scheme(), controllerutil.WithBlockOwnerDeletion(false)); err != nil {
			return nil, err
		}
	}
	err := c.API.Create(ctx, run)
	if apierrors.IsAlreadyExists(err) {
		if existing, unseen := c.Status(ctx, request.Name); unseen == nil && existing.Spec.WorkflowRef == run.Spec.WorkflowRef {
			return existing, nil
		}
	}
	if err != nil {
		return nil, fmt.Errorf("creating the run %q: %w", request.Name, err)
	}
	return run, nil
}

// Status reads a run. One of another engine, or with another owner, is not found.
func (c Caller) Status(ctx context.Context, name string) (*v1.PolicyWorkflowRun, error) {
	run := &v1.PolicyWorkflowRun{}
	if err := c.API.Get(ctx, client.ObjectKey{Namespace: c.Namespace, Name: name}, run); err != nil {
		return nil, err
	}
	ownedByCaller := func(owner metav1.OwnerReference) bool { return c.Owner != nil && owner.UID == c.Owner.GetUID() }
	if run.Spec.EngineRef != c.Engine || len(run.OwnerReferences) > 0 && !slices.ContainsFunc(run.OwnerReferences, ownedByCaller) {
		return nil, apierrors.NewNotFound(v1.GroupVersion.WithResource("policyworkflowruns").GroupResource(), name)
	}
	return run, nil
}
