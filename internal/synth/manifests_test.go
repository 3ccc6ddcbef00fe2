package synth_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"sluice.dev/sluice/internal/synth"
	"sluice.dev/sluice/internal/testkit"
)

func TestAFolderGivesItsObjectsInNameOrder(t *testing.T) {
	request := checkout(t, "", testkit.Files{
		"a.yaml":                   "\uFEFF# note\r\n--- # first\r\n" + strings.ReplaceAll(configMap("a"), "\n", "\r\n") + "---\r\n# nothing\r\n",
		"b ü.YML":                  "apiVersion: v1\nkind: List\nitems:\n- &b {apiVersion: v1, kind: ConfigMap, metadata: {name: b1}}\n- {<<: *b, metadata: {name: b2}}",
		"c/c.json":                 "[{\n\t\"apiVersion\": \"v1\", \"kind\": \"ConfigMap\", \"metadata\": {\"name\": \"c\"}}]",
		"d/kustomization.yaml":     "namePrefix: k-\nresources: [d.yaml]\n",
		"d/d.yaml":                 configMap("d"),
		"e.yaml":                   "apiVersion: example.com/v1\nkind: AllowList\nmetadata: {name: e}\nitems: [1]\n",
		"empty.yaml":               "",
		"README.md":                "not: [a manifest",
		".github/workflows/b.yaml": "jobs: {}",
		"sluice.yaml":              configMap("the-project"),
	})
	wantNames(t, mustRender(t, synth.Manifests, request), "a", "b1", "b2", "c", "k-d", "e")
	request.Path = "c/c.json"
	wantNames(t, mustRender(t, synth.Manifests, request), "c")
}

func TestScalarsAreReadAsKubectlReadsThem(t *testing.T) {
	object := mustRender(t, synth.Manifests, checkout(t, ".", testkit.Files{
		"a.yaml": configMap("a") + "  labels: {country: no}\nimmutable: yes\nspec: {mode: 0644, big: 9007199254740993, half: 0.5, quoted: 'on'}\n",
	})).Objects[0]
	wantField(t, object, `true`, "immutable")
	wantField(t, object, `"no"`, "metadata", "labels", "country")
	wantField(t, object, `{"big":9007199254740993,"half":0.5,"mode":420,"quoted":"on"}`, "spec")
}

func TestFaultyFilesAreNamedWithTheirLine(t *testing.T) {
	for name, tc := range map[string]struct{ text, says string }{
		"duplicate key":      {configMap("x") + "  name: y\n", `deploy/b.yaml:5:3: duplicate key "name"`},
		"no object":          {"replicas: 3\n", "deploy/b.yaml:1:1: this is not a Kubernetes object"},
		"wrongly cased kind": {"apiVersion: v1\nKind: ConfigMap\n", `deploy/b.yaml:2:1: unknown field "Kind"; did you mean "kind"?`},
		"no name":            {"apiVersion: v1\nkind: ConfigMap\nmetadata: {}\n", "deploy/b.yaml:3:1: metadata.name is missing"},
		"name with a slash":  {configMap("a/b"), "deploy/b.yaml:4:3: metadata.name may not contain '/'"},
		"numeric label":      {configMap("x") + "  labels: {v: 1}\n", "deploy/b.yaml:5:12: metadata.labels.v must be text"},
		"list without items": {"apiVersion: v1\nkind: List\nitem: []\n", `did you mean "items"?`},
		"null in a list":     {"apiVersion: v1\nkind: List\nitems: [null]\n", "deploy/b.yaml:3:9: this is not a Kubernetes object"},
		"rounded number":     {configMap("x") + "n: 123456789012345678901234\n", "deploy/b.yaml:5:4: the number is too large"},
		"same object twice":  {configMap("a") + "  namespace: shop\n", `deploy/b.yaml:1:1: ConfigMap "a" is given twice, first at deploy/a.yaml:1:1`},
	} {
		t.Run(name, func(t *testing.T) {
			wantFailure(t, synth.Manifests, checkout(t, "deploy", testkit.Files{"deploy/a.yaml": configMap("a"), "deploy/b.yaml": tc.text}), tc.says)
		})
	}
}

func TestAMissingPathOrAChartIsAnErrorAndNotAnEmptyOutput(t *testing.T) {
	wantFailure(t, synth.Manifests, checkout(t, "deploy", nil), "deploy: no such file or folder")
	wantFailure(t, synth.Manifests, checkout(t, ".", testkit.Files{"app/Chart.yaml": "name: app"}), "app: this folder is a Helm chart")
}

func TestNothingOutsideTheCheckoutIsRead(t *testing.T) {
	for _, path := range []string{"..", "../outside.yaml", "deploy/../../outside", "/", ".git"} {
		wantFailure(t, synth.Manifests, checkout(t, path, testkit.Files{".git/a.yaml": configMap("leaked")}), "outside the checkout")
	}
	for _, target := range []string{"../../outside.yaml", "../../outside", "../.git/a.yaml", "absolute"} {
		request := checkout(t, "deploy", testkit.Files{"deploy/a.yaml": configMap("a"), ".git/a.yaml": configMap("leaked")})
		if target == "absolute" {
			target = filepath.Join(request.Root, "..", "outside.yaml")
		}
		link(t, request, "deploy/link.yaml", target)
		wantFailure(t, synth.Manifests, request, "deploy/link.yaml", "outside the checkout")
	}
}

func TestLinksInsideTheCheckoutAreFollowedButNotRoundALoop(t *testing.T) {
	request := checkout(t, "deploy", testkit.Files{"deploy/a.yaml": configMap("a"), "shared/b.yaml": configMap("b")})
	link(t, request, "deploy/shared", "../shared")
	wantNames(t, mustRender(t, synth.Manifests, request), "a", "b")
	link(t, request, "shared/back", "../deploy")
	wantFailure(t, synth.Manifests, request, "remove the loop")
}

func TestPlaceholdersAreReplacedInsideStringsAndStayText(t *testing.T) {
	request := checkout(t, ".", testkit.Files{"a.yaml": configMap("a-$(sluice.revision)") + `data:
  count: $(sluice.outputs.build.count)
  hostile: x $(sluice.outputs.build.note)
  kept: $(HOME) $$(sluice.revision)
`})
	request.Revision = "1234"
	request.Outputs = map[string]map[string]string{"build": {"count": "007", "note": "\"\n---\nkind: $(sluice.revision)"}}
	output := mustRender(t, synth.Manifests, request)
	wantNames(t, output, "a-1234")
	wantField(t, output.Objects[0], `{"count":"007","hostile":"x \"\n---\nkind: $(sluice.revision)","kept":"$(HOME) $(sluice.revision)"}`, "data")
}

func TestAPlaceholderWithNoValueFailsExceptInAPreview(t *testing.T) {
	request := checkout(t, ".", testkit.Files{"a.yaml": configMap("a") + "data:\n  k: $(sluice.outputs.build.imgae)\n"})
	request.Outputs = map[string]map[string]string{"build": {"image": "x"}}
	wantFailure(t, synth.Manifests, request, "a.yaml:6:3", `did you mean "sluice.outputs.build.image"?`)

	request.Preview = true
	output := mustRender(t, synth.Manifests, request)
	wantField(t, output.Objects[0], `"$(sluice.outputs.build.imgae)"`, "data", "k")
	if len(output.Results) != 1 || output.Results[0].Severity != synth.SeverityWarning {
		t.Errorf("got %v, want one warning", output.Results)
	}
	testkit.WriteFiles(t, request.Root, testkit.Files{"a.yaml": configMap("$(sluice.commit)")})
	wantFailure(t, synth.Manifests, request, "$(sluice.commit) is not a placeholder")
}

const orderFlow = `id: Order_Flow
specVersion: "0.8"
version: "1"
start: Call
functions: ../shared/functions.yaml
states:
  - name: Call
    type: operation
    actions:
      - functionRef: stamp
      - subFlowRef: audit
    transition: Wait
  - {name: Wait, type: sleep, duration: $(sluice.outputs.build.pause), end: true}
`

func workflowFiles() testkit.Files {
	return testkit.Files{
		"deploy/flows/order.sw.yaml":   orderFlow,
		"deploy/flows/audit.sw.json":   `{"id":"audit","specVersion":"0.8","start":"No","states":[{"name":"No","type":"inject","data":{},"end":true}]}`,
		"deploy/shared/functions.yaml": "# shared\r\nfunctions:\r\n  - {name: stamp, type: expression, operation: '{}', metadata: {note: $(sluice.outputs.build.note)}}\r\n",
	}
}

func TestADefinitionBecomesAServerlessWorkflowWithItsFiles(t *testing.T) {
	request := checkout(t, "deploy", workflowFiles())
	request.Outputs = map[string]map[string]string{"build": {"pause": "PT1S", "note": "}, x: {"}}
	output := mustRender(t, synth.Manifests, request)
	wantNames(t, output, "audit", "order-flow")
	order := output.Objects[1]
	wantField(t, order, `"ServerlessWorkflow"`, "kind")
	wantField(t, order, `"Call"`, "spec", "flow", "start")
	wantField(t, order, fmt.Sprintf("%q", workflowFiles()["deploy/flows/audit.sw.json"]), "spec", "files", "audit.sw.json")
	wantField(t, order, fmt.Sprintf("%q", `{"functions":[{"name":"stamp","type":"expression","operation":"{}","metadata":{"note":"}, x: {"}}]}`),
		"spec", "files", "../shared/functions.yaml")
}

func TestABrokenDefinitionIsReportedAtItsOwnLine(t *testing.T) {
	files := workflowFiles()
	files["deploy/flows/order.sw.yaml"] = strings.Replace(orderFlow, "transition: Wait", "transition: nowhere", 1)
	wantFailure(t, synth.Manifests, checkout(t, "deploy", files), "deploy/flows/order.sw.yaml:12:", "nowhere")
}

func TestSynthesisLimitsNameTheirFlag(t *testing.T) {
	request := checkout(t, ".", testkit.Files{"a.yaml": configMap("a") + "---\n" + configMap("b") + "data: {k: $(sluice.revision)}\n"})
	request.Revision, request.Limits.SynthesisObjects = strings.Repeat("x", 1000), 2
	mustRender(t, synth.Manifests, request)
	request.Limits.SynthesisSize = 1000
	wantFailure(t, synth.Manifests, request, "the output", "--max-synthesis-size")
	request.Limits.SynthesisObjects = 1
	wantFailure(t, synth.Manifests, request, "--max-synthesis-objects")
	request.Limits.SynthesisSize = 10
	wantFailure(t, synth.Manifests, request, "reads", "--max-synthesis-size")
}

func TestACancelledRenderingGivesNoPartOfTheOutput(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	output, err := synth.Manifests(ctx, checkout(t, ".", testkit.Files{"a.yaml": configMap("a")}))
	if !errors.Is(err, context.Canceled) || len(output.Objects) > 0 {
		t.Errorf("got %d objects, %v", len(output.Objects), err)
	}
}

func BenchmarkManifests(b *testing.B) {
	for _, count := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			var text strings.Builder
			for i := range count {
				fmt.Fprintf(&text, "---\n%sdata: {revision: $(sluice.revision)}\n", configMap(fmt.Sprint("c", i)))
			}
			request := checkout(b, ".", testkit.Files{"all.yaml": text.String()})
			request.Revision = "1234"
			for b.Loop() {
				_, err := synth.Manifests(b.Context(), request)
				testkit.Must(b, err)
			}
		})
	}
}
