package pods

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"runtime"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/controller/serverless"
	"sluice.dev/sluice/internal/flow"
	"sluice.dev/sluice/internal/flow/packaged"
	"sluice.dev/sluice/internal/image"
)

var (
	validTag = regexp.MustCompile(`^\w[\w.-]{0,127}$`)
	// perAttempt is what differs between two failures of one cause, and would make status change with each.
	perAttempt = regexp.MustCompile(`/uploads/[^\s":]+|\S+:\d+->`)
)

// Push adds the definition to the base image. Settings are no part of it.
func (r *Runtime) Push(ctx context.Context, source serverless.Source, settings v1.ServerlessBuildSettings) (string, error) {
	definition, err := r.definition(ctx, source)
	if err != nil {
		return "", err
	}
	archive, err := definition.Archive()
	if err != nil {
		return "", err
	}
	file, repository, tag := path.Base(packaged.DefinitionFile), serverless.Repository(settings, source.Workflow), source.Fields["version"]
	if !validTag.MatchString(tag) {
		tag = "latest"
	}
	request := image.Request{
		// The second tag stays, so that a registry does not collect an image that pods still run.
		Image: repository, Tags: []string{tag, fmt.Sprintf("definition-%.8x", sha256.Sum256(append([]byte(settings.BaseImage), archive...)))},
		Base: settings.BaseImage, Platform: "linux/" + runtime.GOARCH, Limits: r.Limits,
		Files: flow.MapFS(map[string][]byte{file: archive}), Copies: []image.Copy{{From: file, To: packaged.DefinitionFile}},
		Config: image.Config{Entrypoint: entrypoint(), Ports: []string{fmt.Sprintf("%d/tcp", packaged.Port)}},
	}
	var pushed image.Pushed
	if err = r.addAccess(ctx, &request, source.Workflow.Namespace, *settings.Registry); err == nil {
		pushed, err = image.Push(ctx, request)
	}
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case err != nil:
		return "", &serverless.PushError{Message: perAttempt.ReplaceAllString(err.Error(), "")}
	default:
		return repository + "@" + pushed.Digest, nil
	}
}
