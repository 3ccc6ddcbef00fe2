package composition

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/apply"
	"sluice.dev/sluice/internal/apply/live"
	"sluice.dev/sluice/internal/controller/gitsource"
	"sluice.dev/sluice/internal/controller/kit"
	"sluice.dev/sluice/internal/plan"
	"sluice.dev/sluice/internal/source"
	"sluice.dev/sluice/internal/synth"
)

// maxResults bounds what a synthesizer can put into a status.
const maxResults = 20

// job is the work of one synthesis. It writes nothing to the API.
type job struct {
	*reconciler
	composition *v1.Composition
	// synthesizer may be nil for a pinned plan.
	synthesizer *v1.Synthesizer
	own, target live.Access
	// preview is set when only the objects' names are wanted.
	preview bool

	inputs []synth.Input
	// mirror and source are nil without spec.source.
	mirror *source.Mirror
	source *v1.Checkout
}

// outcome is what a job gave. content is nil if it failed, and results then has the error.
type outcome struct {
	content   *plan.Content
	results   []v1.SynthesisResult
	revisions []v1.InputRevision
}

func (j *job) do(ctx context.Context) outcome {
	var out outcome
	target, err := j.clusters.Open(j.target, func() {})
	if err != nil {
		return outcome{results: j.results(nil, fmt.Errorf("spec.cluster: %w", err))}
	}
	defer target.Close()
	var messages []synth.Result
	if pinned := j.composition.Spec.PinnedPlan; pinned != nil {
		out.content, err = j.reuse(ctx, *pinned, target)
	} else if out.revisions, err = j.gather(ctx); err == nil {
		out.content, messages, err = j.synthesize(ctx, target)
	}
	out.results = j.results(messages, err)
	return out
}

// reuse takes the objects of a stored plan.
func (j *job) reuse(ctx context.Context, ref v1.PlanRef, target *live.View) (*plan.Content, error) {
	pinned, err := j.store.Load(ctx, j.composition.Namespace, ref)
	switch {
	case err != nil:
		return nil, fmt.Errorf("spec.pinnedPlan: %w", err)
	case pinned.Composition != j.composition.UID:
		return nil, fmt.Errorf("spec.pinnedPlan: plan %s was made for another Composition; pin one of this Composition's own", ref.Name)
	case pinned.Target.Cluster != target.Server():
		return nil, fmt.Errorf("spec.pinnedPlan: plan %s was made for another cluster than spec.cluster names", ref.Name)
	}
	content := pinned.Content
	content.Target.Account = j.composition.Spec.Account()
	return &content, nil
}

// gather reads the inputs and fetches the commit.
func (j *job) gather(ctx context.Context) ([]v1.InputRevision, error) {
	own, err := j.clusters.Open(j.own, func() {})
	if err != nil {
		return nil, err
	}
	defer own.Close()
	var revisions []v1.InputRevision
	if j.inputs, revisions, err = readInputs(ctx, own, j.composition, j.synthesizer); err != nil {
		return nil, err
	}
	if j.source = j.composition.Spec.Source.Checkout(); j.source == nil {
		return revisions, nil
	}
	j.mirror, err = gitsource.Open(ctx, j.uncached, j.Mirrors, j.composition.Namespace, *j.source)
	// Built-in syntheses of one commit share a checkout, which fetches it once for them all.
	if err == nil && (j.synthesizer.Spec.Builtin == "" || !source.IsFullHash(j.source.Revision)) {
		j.source.Revision, err = j.mirror.Fetch(ctx, j.source.Revision)
	}
	if err != nil {
		return nil, fmt.Errorf("spec.source: %w", err)
	}
	return revisions, nil
}

func (j *job) synthesize(ctx context.Context, target *live.View) (*plan.Content, []synth.Result, error) {
	var output synth.Output
	var err error
	switch builtin := j.synthesizer.Spec.Builtin; {
	case j.composition.Spec.Helm != nil && builtin != v1.BuiltinHelm:
		err = fmt.Errorf("spec.helm is set, but Synthesizer %s is not helm; remove it, or use the helm synthesizer", j.synthesizer.Name)
	case builtin != "":
		output, err = j.runBuiltin(ctx, target)
	default:
		output, err = j.runProgram(ctx)
	}
	if err != nil || output.Failure() != nil {
		return nil, output.Results, err
	}
	objects, err := apply.Prepare(output.Objects, j.namespace(), target, j.Limits.EvaluationTime)
	if err != nil {
		return nil, output.Results, errors.New(apply.Mask(err.Error(), output.Objects...))
	}
	return &plan.Content{
		Composition: j.composition.UID, Source: j.source, Objects: objects,
		Target: plan.Target{Cluster: target.Server(), Namespace: j.namespace(), Account: j.composition.Spec.Account()},
	}, output.Results, nil
}

// lacksSource reports whether the commit that the job has fetched is known to have no spec.source.path.
func (j *job) lacksSource(ctx context.Context) bool {
	if j.mirror == nil || j.source.Revision == "" {
		return false
	}
	absent, err := j.mirror.Lacks(ctx, j.source.Revision, j.composition.Spec.Source.Path)
	return absent && err == nil
}

func (j *job) namespace() string {
	return cmp.Or(j.composition.Spec.TargetNamespace, j.composition.Namespace)
}

// build is the build's results, with the source's revision if it names none.
func (j *job) build() v1.CompositionBuild {
	var build v1.CompositionBuild
	if j.composition.Spec.Build != nil {
		build = *j.composition.Spec.Build
	}
	if build.Revision == "" && j.source != nil {
		build.Revision = j.source.Revision
	}
	return build
}

// results prepares messages for a status: few, short, and free of the inputs' Secret values.
func (j *job) results(messages []synth.Result, failure error) []v1.SynthesisResult {
	if failure != nil {
		messages = append(messages, synth.Result{Message: failure.Error(), Severity: synth.SeverityError})
	}
	var results []v1.SynthesisResult
	for _, message := range messages {
		result := v1.SynthesisResult{Message: kit.Truncate(j.mask(message.Message), maxError), Severity: message.Severity}
		for key, value := range message.Tags {
			if result.Tags == nil {
				result.Tags = map[string]string{}
			}
			if len(result.Tags) < maxResults {
				result.Tags[kit.Truncate(j.mask(key), 256)] = kit.Truncate(j.mask(value), 256)
			}
		}
		if len(results) < maxResults {
			results = append(results, result)
		} else if isError(result) && !slices.ContainsFunc(results, isError) {
			results[maxResults-1] = result
		}
	}
	return results
}

func (j *job) mask(text string) string {
	objects := make([]*unstructured.Unstructured, len(j.inputs))
	for i, input := range j.inputs {
		objects[i] = input.Object
	}
	return apply.Mask(text, objects...)
}
