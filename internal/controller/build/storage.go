package build

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/actions"
	"sluice.dev/sluice/internal/blob"
	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/source"
)

const (
	collectInterval = 5 * time.Minute
	// mirrorLife is how long a mirror that nothing reads is kept.
	mirrorLife = 30 * 24 * time.Hour
)

// scope is shared by the runs that share caches. The ref is part of it, so
// that what one branch's build stores never reaches the build of another.
func scope(run *v1.BuildRun) string {
	sum := sha256.Sum256([]byte(lane(run).Name + "\x00" + run.Spec.Ref))
	return run.Namespace + "/" + hex.EncodeToString(sum[:10])
}

// trimCaches deletes the oldest entries that are over the budget.
func (b *builds) trimCaches(ctx context.Context, run *v1.BuildRun) error {
	entries, err := b.Blobs.List(ctx, actions.CacheDir(actions.Build, scope(run)))
	slices.SortFunc(entries, func(a, b blob.Info) int { return b.Modified.Compare(a.Modified) })
	room := b.CacheBudget
	for _, entry := range entries {
		if room -= limits.Size(entry.Size); room < 0 {
			err = errors.Join(err, b.Blobs.Delete(ctx, entry.Key))
		}
	}
	return err
}

// collectMirrors keeps the mirrors within their budget until ctx ends.
func (b *builds) collectMirrors(ctx context.Context) {
	for {
		if err := b.Mirrors.Collect(source.Budget{Size: b.MirrorBudget, UnusedSince: time.Now().Add(-mirrorLife)}); err != nil {
			log.FromContext(ctx).Error(err, "could not collect git mirrors")
		}
		select {
		case <-b.Clock.After(collectInterval):
		case <-ctx.Done():
			return
		}
	}
}
