package web

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/controller/supervisor"
	"sluice.dev/sluice/internal/runlog"
	"sluice.dev/sluice/internal/web/graph"
)

const (
	buildKind  = v1.BuildKindRun
	policyKind = "PolicyWorkflowRun"
)

// runSummary is what builds and policy runs have in common.
type runSummary struct {
	supervisor.Run
	Kind, Title, Workflow, Revision string
	// Delivery is set for a delivery's build.
	Delivery string
	// Outcome is the phase, or a policy's verdict once it has one.
	Outcome    string
	Violations []string
}

func summarize(run supervisor.Run) runSummary {
	s := runSummary{Run: run, Title: run.GetName(), Outcome: string(run.RunStatus().Phase)}
	switch run := run.(type) {
	case *v1.BuildRun:
		s.Kind, s.Workflow, s.Revision = buildKind, run.Spec.Workflow.Path, run.Spec.Source.Revision
		if s.Delivery = deliveryOf(run); s.Delivery != "" {
			s.Title = fmt.Sprintf("Build %d of %s", run.Spec.Number, s.Delivery)
		}
	case *v1.PolicyWorkflowRun:
		s.Kind, s.Workflow, s.Violations = policyKind, run.Spec.WorkflowRef, run.Status.Violations
		if run.Spec.Source != nil {
			s.Revision = run.Spec.Source.Revision
		}
		if run.Status.Verdict != "" {
			s.Outcome = string(run.Status.Verdict)
		}
	}
	return s
}

func (s runSummary) logID() runlog.ID {
	return runlog.ID{Kind: s.Kind, Namespace: s.GetNamespace(), Name: s.GetName(), UID: string(s.GetUID())}
}

func (v *visit) runs(ctx context.Context) (page, error) {
	builds, policies := &v1.BuildRunList{}, &v1.PolicyWorkflowRunList{}
	for _, list := range []client.ObjectList{builds, policies} {
		if err := v.list(ctx, list); err != nil {
			return page{}, err
		}
	}
	var runs []runSummary
	for i := range builds.Items {
		runs = append(runs, summarize(&builds.Items[i]))
	}
	for i := range policies.Items {
		runs = append(runs, summarize(&policies.Items[i]))
	}
	slices.SortStableFunc(runs, func(a, b runSummary) int { return b.GetCreationTimestamp().Compare(a.GetCreationTimestamp().Time) })
	return page{Template: "runs", Title: "Runs", Section: "runs", Data: tableOf(runs), follows: []client.ObjectList{&v1.BuildRunList{}, &v1.PolicyWorkflowRunList{}}}, nil
}

type runView struct {
	runSummary
	Graph *graph.Drawing
	Jobs  []jobView
	// Loose holds the lines that belong to no job.
	Loose *logTail
	// Unreadable says why the log is missing.
	Unreadable error
}

type jobView struct {
	v1.RunJob
	Anchor string
	Log    *logTail
	Parts  []stepView
}

type stepView struct {
	v1.RunProgress
	Log *logTail
}

func (v *visit) readRun(ctx context.Context) (runSummary, client.ObjectList, error) {
	var run supervisor.Run
	var kind client.ObjectList
	switch v.request.PathValue("kind") {
	case buildKind:
		run, kind = &v1.BuildRun{}, &v1.BuildRunList{}
	case policyKind:
		run, kind = &v1.PolicyWorkflowRun{}, &v1.PolicyWorkflowRunList{}
	default:
		return runSummary{}, nil, errNoPage
	}
	err := v.user.Get(ctx, v.key, run)
	return summarize(run), kind, err
}

func (v *visit) run(ctx context.Context) (page, error) {
	run, kind, err := v.readRun(ctx)
	if err != nil {
		return page{}, err
	}
	status := run.RunStatus()
	view := runView{runSummary: run, Unreadable: v.catchUp(ctx, run), Graph: drawJobs(status.Jobs)}
	view.Loose = v.log.tails[logPlace{}]
	for i, job := range status.Jobs {
		shown := jobView{RunJob: job, Anchor: jobAnchor(i), Log: v.log.tails[logPlace{job: job.ID}]}
		for k, step := range job.Steps {
			shown.Parts = append(shown.Parts, stepView{RunProgress: step, Log: v.log.tails[logPlace{job.ID, k + 1}]})
		}
		view.Jobs = append(view.Jobs, shown)
	}
	return page{Template: "run", Title: run.Title, Section: "runs", Data: view, follows: []client.ObjectList{kind}, restless: !status.Phase.Finished()}, nil
}

func jobAnchor(index int) string { return "job-" + strconv.Itoa(index+1) }

func drawJobs(jobs []v1.RunJob) *graph.Drawing {
	var g graph.Graph
	for i, job := range jobs {
		detail := words(job.Result)
		if took := spanOf(job.StartTime, job.CompletionTime); !took.Start.IsZero() && !took.End.IsZero() {
			detail += " · " + took.String()
		}
		g.Nodes = append(g.Nodes, graph.Node{Title: job.Name, Detail: detail, Class: string(toneOf(job.Result)), Link: "#" + jobAnchor(i)})
		for k, earlier := range jobs {
			if slices.ContainsFunc(job.Needs, func(need string) bool { return isLegOf(earlier.ID, need) }) ||
				len(job.Needs) == 0 && job.ID[:max(strings.LastIndex(job.ID, "/"), 0)] == earlier.ID {
				g.Edges = append(g.Edges, graph.Edge{From: k, To: i})
			}
		}
	}
	return g.Draw(graph.Across)
}

// isLegOf reports whether id is the job with that key, or a leg of its matrix.
func isLegOf(id, key string) bool {
	rest, found := strings.CutPrefix(strings.ToLower(id), strings.ToLower(key))
	return found && (rest == "" || rest[0] == '.' && !strings.Contains(rest, "/"))
}
