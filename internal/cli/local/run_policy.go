package local

import (
	"time"

	"sluice.dev/sluice/internal/actions"
	"sluice.dev/sluice/internal/yamlfile"
)

// argsInput is the input in which a control plane passes a policy's arguments.
const argsInput = "policy-args"

// loadPolicy reads a bare workflow, or the one PolicyWorkflow of a manifest with its defaults.
func loadPolicy(file string, raw []byte, options actions.LoadOptions, request *runRequest) (problems yamlfile.Problems) {
	docs, err := yamlfile.Parse(file, raw, options.Limits)
	if err != nil {
		return yamlfile.AsProblems(file, err)
	}
	var manifests []yamlfile.Document
	for _, doc := range docs {
		if doc.Root.StringAt("kind") == "PolicyWorkflow" {
			manifests = append(manifests, doc)
		}
	}
	if len(manifests) == 0 {
		request.Workflow, problems = actions.Load(file, raw, options)
		return problems
	}
	if len(manifests) > 1 {
		return yamlfile.Problems{manifests[1].Problem([]string{"kind"}, "this is the file's second PolicyWorkflow", "put the one to run in a file of its own")}
	}
	manifest, path := manifests[0], []string{"spec", "workflow"}
	if err := applyPolicyDefaults(manifest.At("spec"), request); err != nil {
		return yamlfile.AsProblems(file, err)
	}
	definition := manifest.Root.Get(path...)
	switch {
	case definition == nil:
		return yamlfile.Problems{manifest.Problem(path, "this PolicyWorkflow has no spec.workflow", "add its definition")}
	case definition.Kind == yamlfile.String:
		raw = []byte(definition.Text)
	default:
		raw = definition.JSON()
	}
	request.Workflow, problems = actions.Load(file, raw, options)
	return manifest.Relocate(path, problems)
}

func applyPolicyDefaults(spec yamlfile.Document, request *runRequest) error {
	var seconds int32
	request.Inputs[argsInput] = "{}"
	if args := spec.Root.Get("defaultArgs"); args != nil {
		request.Inputs[argsInput] = string(args.JSON())
	}
	var problems yamlfile.Problems
	decode := func(field string, into any) {
		if value := spec.At(field); value.Root != nil && value.Root.Kind != yamlfile.Null {
			if err := value.Decode(into); err != nil {
				problems = append(problems, yamlfile.AsProblems(spec.File, err)...)
			}
		}
	}
	decode("defaultInputs", &request.Inputs)
	decode("network", &request.Network)
	decode("timeoutSeconds", &seconds)
	request.timeout = time.Duration(seconds) * time.Second
	return problems.Err()
}
