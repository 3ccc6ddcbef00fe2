package flow_test

import (
	"strings"
	"testing"
	"time"

	"sluice.dev/sluice/internal/flow"
	"sluice.dev/sluice/internal/flow/flowtest"
	"sluice.dev/sluice/internal/flow/value"
	"sluice.dev/sluice/internal/limits"
)

func TestACallerWaitsForTheLastContinuationOfItsSubflow(t *testing.T) {
	s := serve(t, "\nstates: [{name: s, type: operation, actions: [{subFlowRef: child}], end: true}]", "child.sw.yaml", `id: child
events: [{name: go, type: go}]
states:
  - name: count
    type: switch
    dataConditions: [{condition: .n < 3, end: {continueAs: {workflowId: child, data: '${ .n += 1 }'}}}]
    defaultCondition: {transition: wait}
  - {name: wait, type: event, onEvents: [{eventRefs: [go]}], end: true}`)
	id := s.start(`{"n":0}`).ID()
	last := s.Do("GET /child", "").Has("0.workflowdata.n", "3").Has("1", "null")
	s.Do("GET /w/"+id, "").Is(200)
	s.Send("go", `{}`, "kogitoprocrefid", value.Text(flowtest.At(last.Body, "0.id")))
	s.awaitStatus(id, "Completed")
}

func TestAWorkflowDoesNotStartOnSomeOfItsOpeningEvents(t *testing.T) {
	s, clock := serveWithClock(t, `
events: [{name: a, type: a}, {name: b, type: b}]
states:
  - {name: s, type: event, exclusive: false, onEvents: [{eventRefs: [a, b]}], timeouts: {eventTimeout: PT1M}, transition: ship}
  - {name: ship, type: inject, data: {}, end: true}`)
	s.Send("a", `{}`)
	id := value.Text(flowtest.At(s.Do("GET /w", "").Body, "0.id"))
	clock.Step(time.Minute)
	if got := visited(s.awaitStatus(id, "TimedOut")); got != "s" {
		t.Errorf("visited %s", got)
	}
}

func TestACallbackGoesOnAtItsStateTimeout(t *testing.T) {
	s, clock := serveWithClock(t, `
events: [{name: go, type: go}]
functions: [{name: same, type: expression, operation: .}]
states:
  - {name: s, type: callback, action: {functionRef: same}, eventRef: go, timeouts: {stateExecTimeout: PT1M}, transition: next}
  - {name: next, type: inject, data: {}, end: true}`)
	id := s.start(`{}`).ID()
	clock.Step(time.Minute)
	if got := visited(s.awaitStatus(id, "Completed")); got != "s next" {
		t.Errorf("visited %s", got)
	}
}

func TestAnActionWithNoPolicyIsNotRetried(t *testing.T) {
	mock := flowtest.NewMock(t, failing(1, 503))
	serve(t, calling(mock)+`
errors: [{name: down, code: 503}]
states: [{name: s, type: operation, actions: [{functionRef: call, retryableErrors: [down]}], end: true}]`).Do("POST /w", `{}`).Is(500)
	mock.Await(1)
}

func TestACompensationCannotLeadBackIntoTheMainFlow(t *testing.T) {
	_, problems := flow.Load(t.Context(), flow.MapFS(source(`
states:
  - {name: s, type: inject, data: {}, compensatedBy: undo, end: {compensate: true}}
  - {name: undo, type: inject, data: {}, usedForCompensation: true, transition: s}`)), "w.sw.yaml", limits.Default())
	if err := problems.Err(); err == nil || !strings.Contains(err.Error(), `cannot go on to "s"`) {
		t.Errorf("got %v", err)
	}
}

func TestProducedEventsCarryTheCorrelationAndListedAttributes(t *testing.T) {
	s := serve(t, `
events: [{name: in, type: in, correlation: [{contextAttributeName: shopper}]}, {name: out, type: out, kind: produced}]
states: [{name: s, type: event, onEvents: [{eventRefs: [in]}], end: {produceEvents: [{eventRef: out, contextAttributes: [{till: '${ .till }'}]}]}}]`)
	s.Send("in", `{"till":4}`, "shopper", "ann")
	if header := s.sink.Await(1)[0].Header; header.Get("Ce-Shopper") != "ann" || header.Get("Ce-Till") != "4" {
		t.Errorf("got %v", header)
	}
}

func TestAForEachTakesAStreamOfAnyLength(t *testing.T) {
	s := serve(t, `
functions: [{name: name, type: expression, operation: .pet.name}]
states: [{name: s, type: foreach, inputCollection: '.pets[] | select(.fed)', iterationParam: pet, outputCollection: .names, actions: [{functionRef: name}], end: true}]`)
	s.start(`{"pets":[{"name":"a"}]}`).Has("workflowdata.names", `[]`)
	s.start(`{"pets":[{"name":"a"},{"name":"b","fed":true}]}`).Has("workflowdata.names", `["b"]`)
	s.start(`{"pets":[{"name":"a","fed":true},{"name":"b","fed":true}]}`).Has("workflowdata.names", `["a","b"]`)
}

func TestBranchesThatUpdateOneFieldAllCount(t *testing.T) {
	serve(t, `
functions:
  - {name: x, type: expression, operation: '.trail|=.+"x"'}
  - {name: y, type: expression, operation: '.trail += "y"'}
  - {name: more, type: expression, operation: '.n += 1'}
  - {name: read, type: expression, operation: '.seen += .n'}
states:
  - name: s
    type: parallel
    branches: [{actions: [{functionRef: x}, {functionRef: more}]}, {actions: [{functionRef: y}, {functionRef: more}]}, {actions: [{functionRef: read}]}]
    end: true`).start(`{"n":5}`).Has("workflowdata", `{"n":7,"seen":5,"trail":"xy"}`)
}
