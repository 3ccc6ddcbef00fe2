package flow_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"sluice.dev/sluice/internal/flow/flowtest"
	"sluice.dev/sluice/internal/flow/value"
)

func TestDataFlowsThroughFiltersAndMerges(t *testing.T) {
	const functions = `
constants: {rate: 3}
functions:
  - {name: echo, type: expression, operation: .}
  - {name: news, type: expression, operation: .news}
  - {name: twice, type: expression, operation: .n * 2}
  - {name: big, type: expression, operation: .n > 5}`
	acting := func(actions string) string {
		return "\nstates: [{name: s, type: operation, end: true, actions: [" + actions + "]}]"
	}
	for name, tc := range map[string]struct{ definition, input, want string }{
		"state filters apply on the way in and out": {
			"\nstates: [{name: s, type: inject, data: {b: 2}, stateDataFilter: {input: .inner, output: '${ {sum: (.a + .b)} }'}, end: true}]",
			`{"inner":{"a":1},"other":0}`, `{"sum":3}`},
		"objects merge at every depth, and the result wins": {
			acting("{functionRef: news}"), `{"c":{"name":"J","zip":1},"news":{"c":{"zip":2}}}`, `{"c":{"name":"J","zip":2},"news":{"c":{"zip":2}}}`},
		"arrays replace arrays": {
			acting("{functionRef: news, actionDataFilter: {toStateData: .list}}"), `{"list":[1,2],"news":[2,3]}`, `{"list":[2,3],"news":[2,3]}`},
		"arrays unite when the workflow asks for the standard's rule": {
			"\nmetadata: {arrayMerge: union}" + acting("{functionRef: news, actionDataFilter: {toStateData: .list}}"),
			`{"list":[1,2],"news":[2,3]}`, `{"list":[1,2,3],"news":[2,3]}`},
		"a result that is no object goes under response": {acting("{functionRef: twice}"), `{"n":2}`, `{"n":2,"response":4}`},
		"toStateData creates what is missing": {
			acting("{functionRef: echo, actionDataFilter: {fromStateData: .in, results: .x, toStateData: '.a.b[0]'}}"), `{"in":{"x":7}}`, `{"in":{"x":7},"a":{"b":[7]}}`},
		"useResults false drops the result": {acting("{functionRef: twice, actionDataFilter: {useResults: false}}"), `{"n":2}`, `{"n":2}`},
		"a condition can name a function":   {acting("{functionRef: twice, condition: '${ fn:big }'}"), `{"n":2}`, `{"n":2}`},
		"arguments read constants": {
			acting("{functionRef: {refName: twice, arguments: {n: '${ $CONST.rate }'}}}"), `{}`, `{"response":6}`},
		"large integers pass unchanged": {
			acting("{functionRef: echo}, {functionRef: twice}"), `{"n":123456789012345678901234567890}`,
			`{"n":123456789012345678901234567890,"response":246913578024691357802469135780}`},
		"an element is both a field and a variable": {
			"\nstates: [{name: s, type: foreach, inputCollection: .in, outputCollection: .out, iterationParam: e, end: true, " +
				"actions: [{functionRef: {refName: twice, arguments: {n: '${ .e + $e }'}}}]}]", `{"in":[1,2]}`, `{"in":[1,2],"out":[4,8]}`},
		"a sequential iteration sees what the one before wrote": {
			"\nstates: [{name: s, type: foreach, mode: sequential, inputCollection: .in, iterationParam: e, end: true, " +
				"actions: [{functionRef: echo, actionDataFilter: {results: .sum + $e, toStateData: .sum}}]}]", `{"in":[1,2,3]}`, `{"in":[1,2,3],"sum":6}`},
		"what parallel iterations append is all kept": {
			"\nstates: [{name: s, type: foreach, inputCollection: .in, iterationParam: e, end: true, " +
				"actions: [{functionRef: echo, actionDataFilter: {results: $e, toStateData: .all}}]}]", `{"in":[1,2],"all":[0]}`, `{"in":[1,2],"all":[0,1,2]}`},
		"an empty collection gives an empty output": {
			"\nstates: [{name: s, type: foreach, inputCollection: .in, outputCollection: .out, actions: [{functionRef: echo}], end: true}]", `{}`, `{"out":[]}`},
		"a branch that returns all its data does not undo another's change": {
			"\nstates: [{name: s, type: parallel, end: true, branches: [{actions: [{functionRef: twice, actionDataFilter: {toStateData: .n}}]}, {actions: [{functionRef: echo}]}]}]",
			`{"n":2}`, `{"n":4}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			serve(t, functions+tc.definition).start(tc.input).Has("workflowdata", tc.want)
		})
	}
}

func echo(w http.ResponseWriter, call flowtest.Call) { _, _ = io.WriteString(w, call.Text) }

// hang answers only when the caller gives up.
func hang(_ http.ResponseWriter, call flowtest.Call) { <-call.Context().Done() }

// meeting answers calls once a number of them have arrived.
func meeting(size int) func(http.ResponseWriter, flowtest.Call) {
	all := make(chan struct{})
	return func(w http.ResponseWriter, call flowtest.Call) {
		if call.Number == size {
			close(all)
		}
		select {
		case <-all:
			echo(w, call)
		case <-call.Context().Done():
		}
	}
}

func TestWorkThatIsParallelRunsAtOnce(t *testing.T) {
	for name, state := range map[string]string{
		"branches":   "type: parallel, branches: [{name: a, actions: [{functionRef: call}]}, {name: b, actions: [{functionRef: call}]}]",
		"iterations": "type: foreach, inputCollection: '[1,2]', actions: [{functionRef: call}]",
		"actions":    "type: operation, actionMode: parallel, actions: [{functionRef: call}, {functionRef: call}]",
	} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, calling(flowtest.NewMock(t, meeting(2)))+"\nstates: [{name: s, end: true, "+state+"}]")
			s.Do("GET /w/"+s.start(`{}`).ID()+"/history", "").Has("status", `"Completed"`)
		})
	}
}

func TestBranchesDoNotSeeEachOthersData(t *testing.T) {
	mock := flowtest.NewMock(t, nil)
	s := serve(t, `
functions:
  - {name: set, type: expression, operation: .x = 2}
  - {name: call, type: custom, operation: 'rest:post:`+mock.URL+`/'}
states:
  - name: s
    type: parallel
    end: true
    branches:
      - {name: writer, actions: [{functionRef: set}]}
      - {name: reader, actions: [{sleep: {before: PT0.001S}, functionRef: {refName: call, arguments: {x: .x}}}]}`)
	var runs sync.WaitGroup
	for range 100 {
		runs.Go(func() {
			if reply, err := s.Try("POST /w", `{"x":1}`); err != nil || !strings.Contains(reply.Text, `{"x":2}`) {
				t.Errorf("got %s, %v", reply.Text, err)
			}
		})
	}
	runs.Wait()
	for _, call := range mock.Await(100) {
		if call.Text != `{"x":1}` {
			t.Fatalf("the second branch sent %s", call.Text)
		}
	}
}

func TestForEachHonoursActionConditions(t *testing.T) {
	mock := flowtest.NewMock(t, nil)
	serve(t, calling(mock)+`
states:
  - {name: s, type: foreach, inputCollection: .in, iterationParam: item, end: true,
     actions: [{condition: '${ .item > 2 }', functionRef: {refName: call, arguments: {item: $item}}}]}`).start(`{"in":[1,2,3]}`)
	if got := mock.Await(1)[0].Text; got != `{"item":3}` {
		t.Errorf("sent %s", got)
	}
}

func TestForEachKeepsToItsBatchSizeAndItsOrder(t *testing.T) {
	var active, most atomic.Int32
	firstTwo := meeting(2)
	mock := flowtest.NewMock(t, func(w http.ResponseWriter, call flowtest.Call) {
		if now := active.Add(1); now > 2 {
			most.Store(now)
		}
		firstTwo(w, call)
		active.Add(-1)
	})
	serve(t, calling(mock)+`
states:
  - {name: s, type: foreach, batchSize: 2, inputCollection: .in, outputCollection: .out, iterationParam: n, end: true,
     actions: [{functionRef: {refName: call, arguments: $n}}]}`).start(`{"in":[1,2,3,4,5,6,7]}`).Has("workflowdata.out", `[1,2,3,4,5,6,7]`)
	if most.Load() != 0 {
		t.Errorf("%d calls were under way at once", most.Load())
	}
}

func TestAtLeastCancelsTheBranchesThatAreLeft(t *testing.T) {
	arrived, cancelled := make(chan struct{}), make(chan struct{})
	mock := flowtest.NewMock(t, func(w http.ResponseWriter, call flowtest.Call) {
		if call.Text == `"slow"` {
			close(arrived)
			hang(w, call)
			close(cancelled)
			return
		}
		<-arrived
		echo(w, call)
	})
	serve(t, calling(mock)+`
states:
  - {name: s, type: parallel, completionType: atLeast, numCompleted: 1, end: true, branches: [
      {actions: [{functionRef: {refName: call, arguments: slow}}]}, {actions: [{functionRef: {refName: call, arguments: fast}}]}]}`).
		start(`{}`).Has("workflowdata", `{"response":"fast"}`)
	<-cancelled
}

func visited(history flowtest.Reply) string {
	var names []string
	for _, state := range flowtest.At(history.Body, "states").([]any) {
		names = append(names, value.Text(flowtest.At(state, "name")))
	}
	return strings.Join(names, " ")
}

func TestCompensationUndoesFinishedStatesInReverse(t *testing.T) {
	const definition = `
events: [{name: go, type: go}]
states:
  - {name: a, type: inject, data: {}, compensatedBy: undoA, transition: b}
  - {name: b, type: inject, data: {}, compensatedBy: undoB, transition: wait}
  - {name: wait, type: event, onEvents: [{eventRefs: [go]}], %s}
  - {name: last, type: inject, data: {}, compensatedBy: undoA, end: true}
  - {name: undoA, type: inject, data: {undone: true}, usedForCompensation: true}
  - {name: undoB, type: inject, data: {}, usedForCompensation: true, transition: undoB2}
  - {name: undoB2, type: inject, data: {}, usedForCompensation: true}`
	for exit, want := range map[string]string{
		"end: {compensate: true}":                         "a b wait undoB undoB2 undoA",
		"transition: {nextState: last, compensate: true}": "a b wait undoB undoB2 undoA last",
		"transition: last":                                "a b wait last",
	} {
		s := serve(t, fmt.Sprintf(definition, exit))
		id := s.start(`{}`).ID()
		s.Send("go", "")
		if got := visited(s.awaitStatus(id, "Completed")); got != want {
			t.Errorf("with %s: visited %s, want %s", exit, got, want)
		}
		id = s.start(`{}`).ID()
		s.Do("DELETE /w/"+id, "").Is(200).Has("workflowdata", `{"undone":true}`)
		if got := visited(s.awaitStatus(id, "Aborted")); got != "a b wait undoB undoB2 undoA" {
			t.Errorf("an abort visited %s", got)
		}
	}
}

const waitingChild = `
id: child
events: [{name: go, type: go}]
states: [{name: wait, type: event, onEvents: [{eventRefs: [go]}], end: true}]`

func TestASubflowCanBeSeenAndAddressedByItsOwnID(t *testing.T) {
	s := serve(t, `
states: [{name: s, type: foreach, inputCollection: '[1,2]', iterationParam: n, outputCollection: .out, actions: [{subFlowRef: child}],
          end: {produceEvents: [{eventRef: done, data: .out}]}}]
events: [{name: done, type: done, kind: produced}]`, "sub/child.sw.yaml", waitingChild)
	parent := s.start(`{}`).ID()
	children := s.Do("GET /child", "").Has("1.workflowdata", `{"n":2}`)
	second := value.Text(flowtest.At(children.Body, "1.id"))
	s.Send("go", `{"by":"own id"}`, "kogitoprocrefid", second)
	s.Do("GET /child/"+second, "").Is(404)
	s.Send("go", `{"by":"parent id"}`, "kogitoprocrefid", parent)
	if got := s.sink.Await(1)[0].Text; got != `[{"by":"parent id","n":1},{"by":"own id","n":2}]` {
		t.Errorf("the output is %s", got)
	}
}

func TestAnAsyncSubflowEndsWithItsParentUnlessToldToContinue(t *testing.T) {
	s := serve(t, `
events: [{name: stop, type: stop}]
states:
  - {name: s, type: operation, transition: wait, actions: [
      {subFlowRef: {workflowId: child, invoke: async}, actionDataFilter: {fromStateData: '{kept: false}'}},
      {subFlowRef: {workflowId: child, invoke: async, onParentComplete: continue}, actionDataFilter: {fromStateData: '{kept: true}'}}]}
  - {name: wait, type: event, onEvents: [{eventRefs: [stop]}], end: true}`, "child.sw.yaml", waitingChild)
	s.start(`{}`)
	dependent := value.Text(flowtest.At(s.Await("GET /child", "1.workflowdata.kept", "true").Body, "0.id"))
	s.Send("stop", "")
	s.Await("GET /child/"+dependent+"/history", "status", `"Aborted"`)
	s.Do("GET /child", "").Has("0.workflowdata.kept", "true").Has("1", "null")
}

func TestAnAsyncFunctionIsNotWaitedFor(t *testing.T) {
	mock := flowtest.NewMock(t, meeting(2))
	s := serve(t, calling(mock)+"\nstates: [{name: s, type: operation, actions: [{functionRef: {refName: call, invoke: async}}], end: true}]")
	s.Do("GET /w/"+s.start(`{"a":1}`).ID(), "").Is(404)
	s.start(`{}`)
	mock.Await(2)
}

func TestContinueAsStartsANewInstanceWithItsOwnTimeout(t *testing.T) {
	s, clock := serveWithClock(t, `
states:
  - name: s
    type: inject
    data: {a: 1}
    end: {continueAs: {workflowId: child, data: {from: '${ .a }'}, workflowExecTimeout: PT1M}}`, "child.sw.yaml", waitingChild)
	s.Do("GET /w/"+s.start(`{}`).ID(), "").Is(404)
	next := value.Text(flowtest.At(s.Await("GET /child", "0.workflowdata", `{"from":1}`).Body, "0.id"))
	clock.Step(time.Minute)
	s.Await("GET /child/"+next+"/history", "status", `"TimedOut"`)
}
