package workflow

import (
	"regexp"
	"slices"
	"strings"

	"sluice.dev/sluice/internal/yamlfile"
)

// leniencies are the places where actionlint refuses what GitHub runs. The
// first whose text a message holds, and whose place fits, applies.
var leniencies = []struct {
	text      string
	place     string
	treatment treatment
}{
	{`unexpected key "description"`, `description`, drop},
	{`unexpected key "queue"`, `(jobs/*/)?concurrency/queue`, drop},
	{`string should not be empty`, `jobs/*/(container|services/*)(/image)?`, drop},
	{`string should not be empty`, `on/workflow_dispatch/inputs/*/options/-`, drop},
	{`string should not be empty`, `run-name|jobs/*/(steps/-/)?if|jobs/*/steps/-/(run|working-directory)`, asWarningInBuild},
	{`should not be empty`, `on/*/(types|(branches|tags|paths)(-ignore)?)`, asWarning},
	{`should not be empty`, `(jobs/*/)?defaults(/run)?|jobs/*/(services|secrets|strategy(/matrix/(include|exclude))?)`, asWarning},
	{`should have "run" section`, `(jobs/*/)?defaults`, drop},
	{`expected scalar node`, `(jobs/*/(steps/-/)?)?(env|with)/\$\{\{\s*insert\s*\}\}`, drop},
}

// isAt matches paths such as jobs/build/steps/-/run. In a place, /* is any one key.
func isAt(place string) func(path string) bool {
	return regexp.MustCompile(`^(` + strings.ReplaceAll(place, "/*", "/[^/]+") + `)$`).MatchString
}

// leniency returns the treatment of a finding about something that GitHub allows.
func (r *reader) leniency(message string, at yamlfile.Position) (treatment, bool) {
	for _, lenient := range leniencies {
		if !strings.Contains(message, lenient.text) {
			continue
		}
		if r.paths == nil {
			r.paths = map[yamlfile.Position][]string{}
			r.notePaths(r.doc.Root, "")
		}
		if slices.ContainsFunc(r.paths[at], isAt(lenient.place)) {
			return lenient.treatment, true
		}
	}
	return asError, false
}

func (r *reader) notePaths(node *yamlfile.Node, prefix string) {
	note := func(child *yamlfile.Node, path string) {
		r.paths[child.Position] = append(r.paths[child.Position], path)
		r.notePaths(child, path+"/")
	}
	for _, field := range node.Fields {
		r.paths[field.Position] = append(r.paths[field.Position], prefix+field.Key)
		note(field.Value, prefix+field.Key)
	}
	for _, item := range node.Items {
		note(item, prefix+"-")
	}
}
