package scaffold

import (
	"bytes"
	"cmp"
	"path/filepath"
	"regexp"
	"strings"
	"text/template"
)

var projectTemplate = template.Must(template.New(ProjectFile).Parse(`apiVersion: sluice.dev/v1alpha1
kind: ProjectDelivery
metadata: {name: {{printf "%q" .Name}}}
spec:
  source:
    # ` + "`sluice deliver` uses a snapshot of this folder instead. Under `sluice up`" + `, name your own repository.
    repository: https://git.example.com/team/{{.Name}}.git
    continuous: {ref: refs/heads/main}
{{- if .Workflow}}
  workflow: {path: {{printf "%q" .Workflow}}}
{{- end}}
{{- if .Source}}
  stages:
    - name: production
      composition:
        synthesizer: {name: {{.Synthesizer}}}
        source: {path: {{printf "%q" .Source}}}
        # To have a PolicyWorkflow judge every plan, add it to this file and name it here.
        # gates: [{workflowRef: has-owner}]
{{- end}}
`))

var notInAName = regexp.MustCompile(`[^a-z0-9]+`)

// manifest is a sluice.yaml for what was found, named after the folder.
func (f Found) manifest(dir string) ([]byte, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	const longestName = 40 // leaves room for the stage in a Helm release's name
	name := notInAName.ReplaceAllString(strings.ToLower(filepath.Base(dir)), "-")
	var text bytes.Buffer
	err = projectTemplate.Execute(&text, struct {
		Found
		Name string
	}{f, cmp.Or(strings.Trim(name[:min(len(name), longestName)], "-"), "project")})
	return text.Bytes(), err
}
