package synth_test

import (
	"path/filepath"
	"testing"

	"sluice.dev/sluice/internal/synth"
	"sluice.dev/sluice/internal/testkit"
)

func TestTheCheckoutOfALocalFolderIsWorkedOut(t *testing.T) {
	for name, tc := range map[string]struct {
		files  testkit.Files
		inside string
	}{
		"the repository":      {testkit.Files{".git/HEAD": "", "a/sluice.yaml": ""}, "a/b/c"},
		"the project":         {testkit.Files{"a/sluice.yaml": ""}, "b/c"},
		"the bases":           {testkit.Files{"a/b/c/kustomization.yaml": "resources: [../d]", "a/b/d/kustomization.yaml": "bases: [../../e]", "a/e/kustomization.yaml": ""}, "b/c"},
		"not any file nearby": {testkit.Files{"a/b/c/kustomization.yaml": "resources: [../x.yaml]", "a/b/x.yaml": ""}, "."},
	} {
		t.Run(name, func(t *testing.T) {
			tc.files["a/b/c/x.yaml"] = ""
			_, inside, err := synth.Locate(filepath.Join(testkit.WriteFiles(t, t.TempDir(), tc.files), "a/b/c"), "")
			if err != nil || inside != tc.inside {
				t.Errorf("got %q, %v; want %q", inside, err, tc.inside)
			}
		})
	}
	_, _, err := synth.Locate(t.TempDir(), t.TempDir())
	wantError(t, err, "is not inside")
}
