package policy

import (
	"context"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/actions"
)

func policyScope(namespace, name string) string { return "policy/" + namespace + "/" + name }

// cacheScope shares caches only among the runs of one stored policy, so that
// no other definition can plant something for a gate to find.
func cacheScope(run *v1.PolicyWorkflowRun) string {
	if run.Spec.Workflow != nil {
		return "run/" + string(run.UID)
	}
	return policyScope(run.Namespace, run.Spec.WorkflowRef)
}

// dropInlineCaches ends the caches of an inline definition with its run.
func (r *runs) dropInlineCaches(ctx context.Context, run *v1.PolicyWorkflowRun) error {
	if run.Spec.Workflow == nil {
		return nil
	}
	return r.Blobs.Delete(ctx, actions.CacheDir(actions.Gate, cacheScope(run)))
}
