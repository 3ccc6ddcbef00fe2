package build

import (
	"cmp"
	"encoding/json"
	"net/url"
	"path"
	"strings"
	"time"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/actions"
	"sluice.dev/sluice/internal/controller/supervisor"
	"sluice.dev/sluice/internal/source"
)

// pushEvent is the part of GitHub's push payload that can be known from git alone.
type pushEvent struct {
	Ref        string         `json:"ref"`
	Before     string         `json:"before"`
	After      string         `json:"after"`
	Deleted    bool           `json:"deleted"`
	HeadCommit pushCommit     `json:"head_commit"`
	Commits    []pushCommit   `json:"commits"`
	Pusher     pushPerson     `json:"pusher"`
	Repository pushRepository `json:"repository"`
}

type pushCommit struct {
	ID        string     `json:"id"`
	TreeID    string     `json:"tree_id"`
	Message   string     `json:"message"`
	Timestamp string     `json:"timestamp"`
	Author    pushPerson `json:"author"`
	Committer pushPerson `json:"committer"`
}

type pushPerson struct {
	Name  string `json:"name"`
	Email string `json:"email"`
}

type pushRepository struct {
	Name     string `json:"name"`
	FullName string `json:"full_name"`
	CloneURL string `json:"clone_url"`
}

// pushOf describes a run as a push. The actor is Sluice: a commit's author is
// whatever its maker typed, and workflows base decisions on the actor.
func pushOf(run *v1.BuildRun, commit source.Commit, execution supervisor.Execution) (actions.GitHub, error) {
	address, err := source.ParseAddress(run.Spec.Source.Repository)
	if err != nil {
		return actions.GitHub{}, err
	}
	above, name := path.Split(address.Project())
	github := actions.GitHub{
		Event: "push", Repository: path.Join(path.Base(cmp.Or(above, "local")), name), Ref: run.Spec.Ref, SHA: commit.Hash,
		Actor: v1.FieldManager, RunID: execution.ID, RunNumber: max(int(run.Spec.Number), 1), RunAttempt: execution.Attempt,
	}
	switch {
	case address.Scheme == "file":
		github.Repository = "local/" + name
	case address.Web():
		github.ServerURL = (&url.URL{Scheme: address.Scheme, Host: address.Host}).String()
	default:
		github.ServerURL = "https://" + address.Hostname()
	}
	head := pushCommit{ID: commit.Hash, TreeID: commit.Tree, Message: commit.Message, Timestamp: commit.Committer.When.Format(time.RFC3339),
		Author: pushPerson{commit.Author.Name, commit.Author.Email}, Committer: pushPerson{commit.Committer.Name, commit.Committer.Email}}
	github.Payload, err = json.Marshal(pushEvent{
		Ref: run.Spec.Ref, Before: cmp.Or(run.Spec.Before, strings.Repeat("0", len(commit.Hash))), After: commit.Hash,
		HeadCommit: head, Commits: []pushCommit{head}, Pusher: pushPerson{Name: v1.FieldManager},
		Repository: pushRepository{Name: name, FullName: github.Repository, CloneURL: source.Redact(run.Spec.Source.Repository)},
	})
	return github, err
}
