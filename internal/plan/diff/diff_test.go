package diff_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/internal/plan"
	"sluice.dev/sluice/internal/plan/diff"
	"sluice.dev/sluice/internal/testkit"
)

func TestBetween(t *testing.T) {
	const secret, settings = "{apiVersion: v1, kind: Secret, metadata: {name: a}, ", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, "
	for name, tc := range map[string]struct {
		action                 plan.Action
		running, pending, live string
		want                   []string
	}{
		"an update leaves out what is far from a change": {
			action:  plan.Update,
			running: settings + "data: {a: x, b: x, c: x, d: x, e: old}}", pending: settings + "data: {a: x, b: x, c: x, d: x, e: new}}",
			want: []string{diff.Gap, "-  e: old", "+  e: new"},
		},
		"a Secret shows which values change, and none of them": {
			action:  plan.Update,
			running: secret + "data: {same: c2FtZQ==, changed: b2xk, gone: b2xk}}", pending: secret + "data: {same: c2FtZQ==, changed: bmV3}}",
			want: []string{"-  changed: (redacted)", "-  gone: (redacted)", "+  changed: (redacted, changed)"},
		},
		"a deleted Secret is hidden too": {
			action: plan.Delete, running: secret + "stringData: {key: value}}",
			want: []string{"-apiVersion: v1", "-kind: Secret", "-metadata:", "-  name: a", "-stringData:", "-  key: (redacted)"},
		},
		"an adoption compares only the fields that it sets": {
			action: plan.Adopt, pending: settings + "data: {a: new}}", live: settings + "data: {a: old, b: kept}, immutable: false}",
			want: []string{"-  a: old", "+  a: new"},
		},
		"an orphan keeps its content": {action: plan.Orphan, running: settings + "data: {a: x}}"},
	} {
		t.Run(name, func(t *testing.T) {
			var ref plan.Ref
			read := func(text string) (manifest *unstructured.Unstructured, content plan.Content) {
				if text == "" {
					return nil, content
				}
				manifest = &unstructured.Unstructured{}
				testkit.Must(t, yaml.Unmarshal([]byte(text), &manifest.Object))
				object, err := plan.NewObject(manifest)
				testkit.Must(t, err)
				ref = object.Ref
				return manifest, plan.Content{Objects: []plan.Object{object}}
			}
			_, running := read(tc.running)
			_, pending := read(tc.pending)
			live, _ := read(tc.live)
			changes, err := diff.Between(&plan.Plan{Content: running}, &plan.Plan{Content: pending, Changes: []plan.Change{{Action: tc.action, Ref: ref}}},
				func(plan.Ref) *unstructured.Unstructured { return live })
			testkit.Must(t, err)
			var got []string
			for _, line := range changes[0].Lines {
				if !strings.HasPrefix(line, " ") {
					got = append(got, line)
				}
			}
			if difference := cmp.Diff(tc.want, got); difference != "" {
				t.Error(difference)
			}
		})
	}
}
