package policy

import (
	"context"
	"errors"
	"slices"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/actions"
	"sluice.dev/sluice/internal/blob"
	"sluice.dev/sluice/internal/limits"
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

// trimCaches keeps the newest entries that fit the engine's limits. An inline definition's end with its run.
func (r *runs) trimCaches(ctx context.Context, run *v1.PolicyWorkflowRun, bounds engineLimits) error {
	dir := actions.CacheDir(actions.Gate, cacheScope(run))
	if run.Spec.Workflow != nil {
		return r.Blobs.Delete(ctx, dir)
	}
	entries, err := r.Blobs.List(ctx, dir)
	slices.SortFunc(entries, func(a, b blob.Info) int { return b.Modified.Compare(a.Modified) })
	room := bounds.cacheSize
	for newer, entry := range entries {
		if room -= limits.Size(entry.Size); room < 0 || newer >= bounds.cacheEntries {
			err = errors.Join(err, r.Blobs.Delete(ctx, entry.Key))
		}
	}
	return err
}
