package pod

import (
	"context"
	"errors"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"sluice.dev/sluice/internal/actions/job"
	"sluice.dev/sluice/internal/executor"
)

const (
	artifactsDir = "run-artifacts"
	// tidyDelay outlasts the writing of a run's result. Until then a restart still needs its jobs' records.
	tidyDelay = 20 * time.Second
	// abandoned is the age of an artifact whose run ended while no controller was there to tidy up.
	abandoned = 7 * 24 * time.Hour
)

func artifactsOf(owner executor.Owner) string { return artifactsDir + "/" + owner.UID }

func emptyFolder(dir string) error { return errors.Join(job.RemoveAll(dir), os.MkdirAll(dir, 0o700)) }

// tidy removes what a run that has ended left, in this attempt or an earlier one.
func (e *Executor) tidy(owner executor.Owner) {
	select {
	case <-time.After(tidyDelay):
	case <-e.lifetime.Done():
		return
	}
	ctx, cancel := context.WithTimeout(e.lifetime, time.Minute)
	defer cancel()
	err := errors.Join(e.removeOwned(ctx, owner), e.options.Actions.Blobs.Delete(ctx, artifactsOf(owner)))
	if err != nil && e.lifetime.Err() == nil {
		log.FromContext(ctx).Error(err, "could not tidy up after a run", "namespace", owner.Namespace, "name", owner.Name)
	}
}

func (e *Executor) removeOwned(ctx context.Context, owner executor.Owner) error {
	owned := []client.DeleteAllOfOption{client.InNamespace(owner.Namespace), client.MatchingLabels{OwnerLabel: owner.UID}}
	return errors.Join(e.options.API.DeleteAllOf(ctx, &corev1.Pod{}, owned...), e.options.API.DeleteAllOf(ctx, &corev1.Secret{}, owned...))
}

func (e *Executor) sweepArtifacts() {
	blobs := e.options.Actions.Blobs
	stored, err := blobs.List(e.lifetime, artifactsDir)
	for _, info := range stored {
		if time.Since(info.Modified) > abandoned {
			err = errors.Join(err, blobs.Delete(e.lifetime, info.Key))
		}
	}
	if err != nil && e.lifetime.Err() == nil {
		log.FromContext(e.lifetime).Error(err, "could not remove abandoned artifacts")
	}
}
