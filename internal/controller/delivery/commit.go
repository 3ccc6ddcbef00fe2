package delivery

import (
	"cmp"
	"strings"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/controller/kit"
)

const longestSubject, longestAuthor = 200, 100

// describe returns nil for a commit that nothing has fetched yet: a pass never waits for the repository.
func (o origin) describe(hash string) *v1.CommitSummary {
	if o.mirror == nil {
		return nil
	}
	commit, fetched := o.mirror.FetchedCommit(hash)
	if !fetched {
		return nil
	}
	subject, _, _ := strings.Cut(strings.TrimSpace(commit.Message), "\n")
	return &v1.CommitSummary{Subject: kit.Truncate(strings.TrimSpace(subject), longestSubject), Author: kit.Truncate(commit.Author.Name, longestAuthor)}
}

// describeSource reads a commit once, and then keeps what status said before this pass.
func (p *pass) describeSource(before *v1.SeenSource) {
	switch seen := p.status.Source; {
	case seen == nil:
	case before != nil && before.Revision == seen.Revision && before.Commit != nil:
		seen.Commit = before.Commit
	case p.delivery.Spec.Source.Continuous == nil && len(p.status.Points) > 0:
		seen.Commit = p.origin.describe(cmp.Or(p.status.Points[len(p.status.Points)-1].Commit, seen.Revision))
	default:
		seen.Commit = p.origin.describe(seen.Revision)
	}
}
