package actions_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sluice.dev/sluice/internal/actions"
	"sluice.dev/sluice/internal/actions/folder"
	"sluice.dev/sluice/internal/actions/report"
	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/testkit"
)

// notGitHub lists the cases of act that assert behaviour which GitHub does not have.
var notGitHub = map[string]string{
	"matrix-with-user-inclusions": "it passes only if act's --matrix flag removes the legs that fail",
}

// readTable reads a tab-separated file with a heading, in which "-" is an empty cell.
func readTable(t *testing.T, path string) []map[string]string {
	t.Helper()
	content, err := os.ReadFile(path)
	testkit.Must(t, err)
	lines := strings.Split(strings.TrimSpace(string(content)), "\n")
	var rows []map[string]string
	for _, line := range lines[1:] {
		row := map[string]string{}
		for index, cell := range strings.Split(line, "\t") {
			if cell != "-" {
				row[strings.Split(lines[0], "\t")[index]] = cell
			}
		}
		rows = append(rows, row)
	}
	if len(rows) == 0 {
		t.Fatalf("%s has no rows", path)
	}
	return rows
}

func TestActCases(t *testing.T) {
	root := testkit.Conformance(t, "act-cases")
	for _, row := range readTable(t, filepath.Join(root, "act-cases.tsv")) {
		t.Run(row["workflow"], func(t *testing.T) {
			r := newRig(t, nil)
			if strings.Contains(row["note"], "python") {
				testkit.Program(t, "python3")
			}
			if strings.Contains(row["note"], "$SHELL") && exec.Command("env", "-u", "SHELL", "bash", "-c", "[[ $SHELL = *bash ]]").Run() != nil {
				testkit.Skip(t, "needs a user whose login shell is bash")
			}
			r.options.Labels = []string{"macos-latest"}
			want := report.Status(row["expect"])
			if notGitHub[row["case"]] != "" {
				want = report.Failure
			}
			raw, err := os.ReadFile(filepath.Join(root, row["workflow"]))
			testkit.Must(t, err)
			loaded, problems := actions.Load(row["workflow"], raw, actions.LoadOptions{})
			if loaded == nil {
				if !strings.Contains(row["note"], "refused before any job runs") {
					t.Fatal(problems)
				}
				return
			}
			request := actions.Request{
				Workflow: loaded, Checkout: folder.Folder{Dir: root, Limit: limits.GiB}.Copy,
				Jobs:   strings.FieldsFunc(row["jobs"], func(r rune) bool { return r == ',' }),
				GitHub: actions.GitHub{Event: row["event"], Actor: "nektos/act"},
			}
			for column, into := range map[string]*map[string]string{"inputs": &request.Inputs, "secrets": &request.Secrets, "env": &request.Env} {
				if row[column] != "" {
					testkit.Must(t, json.Unmarshal([]byte(row[column]), into))
				}
			}
			if row["event_file"] != "" {
				request.GitHub.Payload, err = os.ReadFile(filepath.Join(root, row["event_file"]))
				testkit.Must(t, err)
			}
			run := r.run(request).ends(want)
			if words := strings.Fields(row["note"]); want == report.Failure && len(words) == 3 && words[2] == "fails" {
				contains(t, run.Reason, `job "`+words[1])
			}
			if row["case"] == "mask-values" {
				run.hides("secret value", "YWJjCg==")
			}
		})
	}
}

func TestStarterWorkflowsValidateUnlessTheyAreBroken(t *testing.T) {
	root := testkit.Conformance(t, "starter-workflows")
	placeholders := strings.NewReplacer("$default-branch", "main", "$protected-branches", "release",
		"$cron-daily", "0 4 * * *", "$cron-weekly", "0 4 * * 1", "$registry-url(npm)", "https://example.com")
	for _, row := range readTable(t, filepath.Join(root, "index.tsv")) {
		raw, err := os.ReadFile(filepath.Join(root, row["file"]))
		testkit.Must(t, err)
		err = actions.Validate(row["file"], []byte(placeholders.Replace(string(raw))), actions.LoadOptions{}).Err()
		if broken := row["why_not_a_valid_workflow"]; (err != nil) != (broken != "") {
			t.Errorf("%s: got error %v, want one only for %q", row["file"], err, broken)
		}
	}
}
