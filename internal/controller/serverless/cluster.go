package serverless

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"

	v1 "sluice.dev/sluice/api/v1alpha1"
)

// ClusterRuntime is a Runtime whose workflows run in pods, from images.
type ClusterRuntime interface {
	Runtime
	// DefaultSettings fills in the registry and the base image that a platform leaves blank, as far as it can.
	DefaultSettings(ctx context.Context, settings *v1.ServerlessBuildSettings) error
	// Push builds a version's image and returns its reference, by digest.
	Push(ctx context.Context, source Source, settings v1.ServerlessBuildSettings) (string, error)
	// Restart replaces a workflow's pods one by one.
	Restart(ctx context.Context, workflow Identity) error
}

// RolloutError says that a version was handed to Kubernetes, and that its pods
// are not all available. Unlike other errors of Deploy it must not bring the earlier version back.
type RolloutError struct {
	// Reason is empty while the rollout makes progress.
	Reason  string
	Message string
}

func (e *RolloutError) Error() string { return e.Message }

// PushError is a failure of the registry, which may pass.
type PushError struct{ Message string }

func (e *PushError) Error() string { return e.Message }

// Repository is where a platform with these settings keeps a workflow's images.
// The namespace stands in for the organization, so that equal names do not share tags.
func Repository(settings v1.ServerlessBuildSettings, workflow Identity) string {
	if settings.Registry == nil {
		return ""
	}
	return path.Join(settings.Registry.Address, cmp.Or(settings.Registry.Organization, workflow.Namespace), workflow.Name)
}

// builtElsewhere reports a build whose platform has since changed its registry or its base image.
func builtElsewhere(seen observation) bool {
	settings, built := seen.platform.Status.Platform, seen.build.Status
	return built.Repository != Repository(settings, seen.source.Workflow) || built.BaseImage != settings.BaseImage
}

// checkImage refuses an image that would not be run, and the lack of one that must be.
func checkImage(workflow *v1.ServerlessWorkflow) error {
	switch named, wanted := workflow.Spec.PodTemplate.Container.Image != "", profileOf(workflow) == profileGitOps; {
	case wanted && !named:
		return errors.New("the gitops profile deploys an image that was built elsewhere; name it in spec.podTemplate.container.image")
	case named && !wanted:
		return fmt.Errorf("spec.podTemplate.container.image is for the gitops profile; remove it, or set the annotation %s to gitops", v1.ServerlessProfileAnnotation)
	default:
		return nil
	}
}

// withImage adds what a version's pods run. In the dev profile that is the runtime's own image.
func withImage(seen observation) Source {
	source := seen.source
	switch {
	case source.IsGitOps():
		source.Image = source.Spec.PodTemplate.Container.Image
	case source.Dev:
	case seen.build != nil && seen.build.Status.Digest == source.Digest && seen.build.Status.Image != "":
		source.Image = seen.build.Status.Image
	case seen.deployed != nil && seen.deployed.Digest == source.Digest:
		source.Image = seen.deployed.Image
	}
	switch {
	case seen.platform == nil && seen.deployed != nil:
		source.PullSecret = seen.deployed.PullSecret
	case seen.platform != nil && seen.platform.Spec.Platform.Registry != nil:
		source.PullSecret = seen.platform.Spec.Platform.Registry.Secret
	}
	return source
}

// IsGitOps reports whether a version's image was built elsewhere.
func (s Source) IsGitOps() bool { return s.Spec.PodTemplate.Container.Image != "" }

// stillRecovering keeps a workflow Failed while the pods of a restart come up, or its attempts would never run out.
func stillRecovering(workflow *v1.ServerlessWorkflow, next step) step {
	if next.rolling && workflow.Status.RecoverFailureAttempts > 0 && workflow.Status.ObservedGeneration == workflow.Generation {
		next.state, next.reason = v1.ServerlessFailed, ReasonDeploymentIsUnavailable
	}
	return next
}
