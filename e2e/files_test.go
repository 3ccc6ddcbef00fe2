package e2e

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/sluicetest"
)

func TestRenderPrintsObjectsOrNamesTheFault(t *testing.T) {
	t.Parallel()
	cli := sluicetest.New(t)
	dir := testkit.WriteFiles(t, t.TempDir(), testkit.Files{
		"deploy/a.yaml":          "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {r: $(sluice.revision), i: $(sluice.outputs.build.image)}}",
		"broken/a.yaml":          "kind: A\nkind: B\n",
		"chart/Chart.yaml":       "{apiVersion: v2, name: c, version: 1.0.0}",
		"chart/templates/a.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}-{{ .Release.Namespace }}-{{ .Values.size }}",
		"large.yaml":             "size: large",
	})
	in := func(name string) string { return filepath.Join(dir, name) }

	cli.Expect(0, []string{"render", in("deploy"), "--revision", "1234", "--build-output", "build.image=a=b"}, `r: "1234"`, "i: a=b")
	cli.Expect(0, []string{"render", in("deploy"), "-o", "json"}, `"kind": "List"`, `"r": "$(sluice.revision)"`, "warning: ")
	cli.Expect(0, []string{"render", in("chart"), "--release-name", "shop", "-n", "eu", "-f", in("large.yaml")}, "name: shop-eu-large")
	cli.Expect(2, []string{"render", in("broken")}, "broken/a.yaml:2:1: duplicate key")
	cli.Expect(2, []string{"render", in("absent")}, "no such file or folder")
	cli.Expect(2, []string{"render", in("deploy"), "--release-name", "shop"}, "--release-name is for Helm charts")
}

func TestValidateExitsByErrorsAndReportsToPrograms(t *testing.T) {
	t.Parallel()
	cli := sluicetest.New(t)
	cli.Expect(0, []string{"validate", filepath.Join(testkit.Root(), "examples")}, "valid")

	file := filepath.Join(testkit.WriteFiles(t, t.TempDir(), testkit.Files{
		"a.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\nData: {}\n",
	}), "a.yaml")
	cli.Expect(2, []string{"validate", file}, `a.yaml:4:1: unknown field "Data"; did you mean "data"?`, "1 error")
	var report struct {
		Valid    bool
		Problems []struct {
			File, Severity string
			Line           int
		}
	}
	testkit.Must(t, json.Unmarshal([]byte(cli.Expect(2, []string{"validate", file, "-o", "json"}).Stdout), &report))
	if report.Valid || len(report.Problems) != 1 || report.Problems[0].Line != 4 || report.Problems[0].Severity != "error" || report.Problems[0].File != file {
		t.Errorf("got %+v", report)
	}
}

func TestConvertPrintsAllOrNothing(t *testing.T) {
	t.Parallel()
	cli := sluicetest.New(t)
	dir := testkit.WriteFiles(t, t.TempDir(), testkit.Files{
		"a.yaml": "{apiVersion: eno.azure.io/v1, kind: Composition, metadata: {name: a}, spec: {synthesizer: {name: s}}}",
		"b.yaml": "{apiVersion: sonataflow.org/v1alpha08, kind: SonataFlowBuild, metadata: {name: b}}",
	})
	converted := cli.Must("convert", "-f", filepath.Join(dir, "a.yaml"))
	again := cli.Must("convert", "-f", testkit.WriteFiles(t, t.TempDir(), testkit.Files{"a.yaml": converted}))
	if !strings.Contains(converted, "apiVersion: sluice.dev/v1alpha1") || again != converted {
		t.Errorf("converted to\n%s\nand then to\n%s", converted, again)
	}
	if refused := cli.Expect(2, []string{"convert", "-f", dir}, "SonataFlowBuild cannot be converted"); refused.Stdout != "" {
		t.Errorf("a refusal printed %q", refused.Stdout)
	}
}
