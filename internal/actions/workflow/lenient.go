package workflow

import (
	"regexp"
	"strings"

	"sluice.dev/sluice/internal/yamlfile"
)

// leniencies are the places where actionlint refuses what GitHub runs. The
// first whose text a message holds, and whose place fits, applies.
var leniencies = []struct {
	text      string
	place     *regexp.Regexp
	treatment treatment
}{
	{`unexpected key "description"`, place(`description`), drop},
	{`unexpected key "queue"`, place(`(jobs/*/)?concurrency/queue`), drop},
	{`string should not be empty`, place(`jobs/*/(container|services/*)(/image)?`), drop},
	{`string should not be empty`, place(`on/workflow_dispatch/inputs/*/options/-`), drop},
	{`string should not be empty`, place(`run-name|jobs/*/(steps/-/)?if|jobs/*/steps/-/(run|working-directory)`), asWarningInBuild},
	{`should not be empty`, place(`on/*/(types|(branches|tags|paths)(-ignore)?)`), asWarning},
	{`should not be empty`, place(`(jobs/*/)?defaults(/run)?|jobs/*/(services|secrets|strategy(/matrix/(include|exclude))?)`), asWarning},
	{`should have "run" section`, place(`(jobs/*/)?defaults`), drop},
	{`expected scalar node`, place(`(jobs/*/(steps/-/)?)?(env|with)/\$\{\{\s*insert\s*\}\}`), drop},
}

// place matches paths such as jobs/build/steps/-/run. In a pattern, /* is any one key.
func place(pattern string) *regexp.Regexp {
	return regexp.MustCompile(`^(` + strings.ReplaceAll(pattern, "/*", "/[^/]+") + `)$`)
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
		for _, path := range r.paths[at] {
			if lenient.place.MatchString(path) {
				return lenient.treatment, true
			}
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
