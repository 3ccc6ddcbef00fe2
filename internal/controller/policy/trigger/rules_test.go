package trigger

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/testkit"
)

var noon = time.Date(2026, time.March, 2, 12, 0, 0, 0, time.UTC)

func TestAnInvalidSpecNamesItsField(t *testing.T) {
	const retry = "action: {kind: Retry, spec: {delivery: web}}"
	for text, want := range map[string]string{
		retry: "",
		"workflowRef: p, source: {type: Cron, cron: {schedule: '@daily'}}": "",
		"workflowRef: p":                        "does nothing",
		"action: {}":                            `action.kind is ""`,
		"action: {kind: ComputeVM}":             "use Run, CloudEvent or Retry",
		"action: {kind: Retry}":                 "spec.delivery",
		"source: {type: Relay}":                 "use Cron or Resource",
		"source: {type: Cron}":                  "schedule is empty",
		"source: {type: Resource}":              "resource is empty",
		"runTemplate: {}, " + retry:             "add a source",
		"match: {a: b}, source: {type: x}":      "add an action",
		"workflowRef: p, workflow: x, " + retry: "keep one",
		"workflowRef: p, action: {kind: Run, spec: {workflowRef: p}}":              "never end",
		"action: {kind: CloudEvent, spec: {url: 'file:///x'}}":                     "http or https",
		"action: {kind: Retry, spec: {delivery: web, url: 'http://example.com'}}":  "takes only delivery",
		"source: {type: Cron, cron: {schedule: '@daily'}}":                         "needs a policy",
		"source: {type: Cron, cron: {schedule: '* *'}}":                            "five fields",
		"source: {type: Cron, cron: {schedule: '0 0 30 2 *'}}":                     "never comes",
		"source: {type: Cron, cron: {schedule: 'TZ=UTC'}}":                         "move it",
		"source: {type: Cron, cron: {schedule: '@daily', timeZone: Mars/Olympus}}": "not a known zone",
		"source: {type: Cron, cron: {schedule: '@daily'}, resource: {}}":           "both cron and resource",
		"source: {type: Resource, resource: {resource: x, labelSelector: 'a in'}}": "labelSelector",
	} {
		var spec v1.PolicyTriggerSpec
		testkit.Must(t, yaml.UnmarshalStrict([]byte("{"+text+"}"), &spec))
		if err := validate(&spec); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestAScheduleFollowsItsZoneAcrossSummerTime(t *testing.T) {
	schedule, err := parseSchedule(&v1.TriggerCron{Schedule: "0 9 * * *", TimeZone: "Europe/Berlin"})
	testkit.Must(t, err)
	saturday := schedule.Next(time.Date(2026, time.March, 28, 0, 0, 0, 0, time.UTC))
	if sunday := schedule.Next(saturday); saturday.UTC().Hour() != 8 || sunday.UTC().Hour() != 7 {
		t.Errorf("got %v and %v", saturday, sunday)
	}
}

func TestMatchComparesValuesByTheirSpelling(t *testing.T) {
	run := &v1.PolicyWorkflowRun{}
	run.Status.Verdict = v1.VerdictDeny
	run.Status.Outputs = map[string]map[string]string{"small": {"a": "<"}, "check": {
		"allow": "false", "report": `{"ok": true, "none": null, "count": 12345678901234567890, "tags": ["a", {"b": 1}]}`,
	}}
	for entry, want := range map[string]bool{
		"verdict=Deny": true, "check.allow=false": true, "check.allow=False": false, "check.absent=": false, "absent.allow=": false,
		"check.report.ok=true": true, "check.report.none=": true, "check.report.none=null": true, "check.report.absent=null": false,
		"check.report.count=12345678901234567890": true, `check.report.tags=["a",{"b":1}]`: true, "check.report.tags.0=a": true,
		"check.report.tags.2=": false, "check.allow.deeper=": false, `small={"a":"<"}`: true,
	} {
		if path, value, _ := strings.Cut(entry, "="); matches(map[string]string{path: value}, run) != want {
			t.Errorf("%s: want %t", entry, want)
		}
	}
}

func TestOnlyFinishedRunsOfItsPolicyConcernATrigger(t *testing.T) {
	inline := &runtime.RawExtension{Raw: []byte(`"jobs: {}"`)}
	finished := func(name string, phase v1.RunPhase, after time.Duration, spec v1.PolicyWorkflowRunSpec) v1.PolicyWorkflowRun {
		run := v1.PolicyWorkflowRun{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
		run.Status.Phase, run.Status.CompletionTime = phase, new(metav1.NewMicroTime(noon.Add(after)))
		return run
	}
	ours := v1.PolicyWorkflowRunSpec{WorkflowRef: "p"}
	runs := []v1.PolicyWorkflowRun{
		finished("later", v1.RunFailed, time.Second, ours), finished("b", v1.RunSucceeded, 0, ours), finished("a", v1.RunSucceeded, 0, ours),
		finished("too-early", v1.RunSucceeded, -time.Microsecond, ours), finished("cancelled", v1.RunCancelled, 0, ours), finished("running", v1.RunRunning, 0, ours),
		finished("other-engine", v1.RunSucceeded, 0, v1.PolicyWorkflowRunSpec{WorkflowRef: "p", EngineRef: "other"}),
		finished("other-policy", v1.RunSucceeded, 0, v1.PolicyWorkflowRunSpec{WorkflowRef: "q"}),
		finished("inline", v1.RunSucceeded, 0, v1.PolicyWorkflowRunSpec{WorkflowRef: "p", Workflow: inline}),
	}
	trigger := &v1.PolicyTrigger{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(noon)}, Spec: v1.PolicyTriggerSpec{WorkflowRef: "p", EngineRef: "e"}}
	expect := func(want string) {
		t.Helper()
		var names []string
		for _, run := range concerned(trigger, runs) {
			names = append(names, run.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	expect("a b later")
	trigger.Status.Selection, trigger.Status.LastRun = selectionOf(trigger), new(metav1.NewMicroTime(noon))
	expect("a b later") // one that failed to dispatch is still owed
	trigger.Spec.Match = map[string]string{"verdict": "Deny"}
	expect("later")
	trigger.Spec, trigger.Status = v1.PolicyTriggerSpec{Workflow: inline}, v1.PolicyTriggerStatus{}
	expect("inline")
}
