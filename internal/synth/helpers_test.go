package synth_test

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/synth"
	"sluice.dev/sluice/internal/testkit"
)

type synthesizer func(context.Context, synth.Request) (synth.Output, error)

// checkout writes files to a folder that has a sibling, outside.yaml, which nothing may read.
func checkout(t testing.TB, path string, files testkit.Files) synth.Request {
	t.Helper()
	parent := testkit.WriteFiles(t, t.TempDir(), testkit.Files{
		"outside.yaml": configMap("leaked"), "outside/kustomization.yaml": "resources: [a.yaml]\n", "outside/a.yaml": configMap("leaked"),
	})
	root := filepath.Join(parent, "checkout")
	testkit.Must(t, os.Mkdir(root, 0o755))
	return synth.Request{Root: testkit.WriteFiles(t, root, files), Path: path, Namespace: "shop", Limits: limits.Default()}
}

func link(t *testing.T, request synth.Request, name, target string) {
	t.Helper()
	testkit.Must(t, os.Symlink(target, filepath.Join(request.Root, name)))
}

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\n"
}

func mustRender(t *testing.T, synthesize synthesizer, request synth.Request) synth.Output {
	t.Helper()
	output, err := synthesize(t.Context(), request)
	testkit.Must(t, err)
	return output
}

func wantFailure(t *testing.T, synthesize synthesizer, request synth.Request, phrases ...string) {
	t.Helper()
	output, err := synthesize(t.Context(), request)
	wantError(t, err, phrases...)
	if len(output.Objects) > 0 {
		t.Errorf("a failure came with %d objects", len(output.Objects))
	}
}

func wantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %v; want an error with %q", err, phrase)
		}
	}
}

func wantNames(t *testing.T, output synth.Output, want ...string) {
	t.Helper()
	var got []string
	for _, object := range output.Objects {
		got = append(got, object.GetName())
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatal(diff)
	}
}

func wantField(t *testing.T, object *unstructured.Unstructured, want string, path ...string) {
	t.Helper()
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
	if got, _ := json.Marshal(value); string(got) != want {
		t.Errorf("%v is %s, want %s", path, got, want)
	}
}

// wantSameAs compares objects and their order with what a real program prints, read as kubectl reads it.
func wantSameAs(t *testing.T, output synth.Output, dir, program string, args ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), testkit.Program(t, program), args...)
	var stderr strings.Builder
	command.Dir, command.Stderr = dir, &stderr
	command.Env = []string{"HOME=" + t.TempDir()}
	printed, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, &stderr)
	}
	var want, got []map[string]any
	for document := range strings.SplitSeq("\n"+string(printed), "\n---\n") {
		var object map[string]any
		testkit.Must(t, yaml.Unmarshal([]byte(document), &object))
		if object != nil {
			want = append(want, object)
		}
	}
	for _, object := range output.Objects {
		got = append(got, object.Object)
	}
	if diff := cmp.Diff(want, got); diff != "" || len(want) == 0 {
		t.Errorf("differs from the %d objects of %s:\n%s", len(want), program, diff)
	}
}
