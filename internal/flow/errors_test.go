package flow_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"sluice.dev/sluice/internal/flow"
	"sluice.dev/sluice/internal/flow/flowtest"
	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/testkit"
)

// failing answers the first calls with a status, and later ones with success.
func failing(times, status int) func(http.ResponseWriter, flowtest.Call) {
	return func(w http.ResponseWriter, call flowtest.Call) {
		if call.Number <= times {
			w.WriteHeader(status)
		}
	}
}

func TestAStateCanGoBackToItselfOnError(t *testing.T) {
	mock := flowtest.NewMock(t, failing(1, 503))
	s := serve(t, calling(mock)+`
errors: [{name: down, code: 503}]
states: [{name: call, type: operation, actions: [{functionRef: call}], onErrors: [{errorRef: down, transition: call}], end: true}]`)
	s.awaitStatus(s.start(`{}`).ID(), "Completed")
	mock.Await(2)
}

func TestADroppedConnectionFailsTheInstanceByStateAndCause(t *testing.T) {
	s := serve(t, calling(flowtest.NewMock(t, flowtest.Drop))+"\nstates: [{name: charge, type: operation, actions: [{functionRef: call}], end: true}]")
	id := s.Do("POST /w", `{}`).Is(500).Has("failedNodeId", `"charge"`).Says("connection").ID()
	s.Do("GET /w/"+id, "").Is(200).Has("status", `"Failed"`).Says(`"charge"`, "connection")
	s.Do("GET /management/processes/w/instances/"+id+"/error", "").Is(200).Says("connection")
	s.Do("GET /w/"+id+"/history", "").Has("status", `"Failed"`)
	s.Do("DELETE /w/"+id, "").Is(200)
	s.Do("GET /w", "").Has("", `[]`)
}

func TestErrorCodesMatchStatusesClassesAndMessages(t *testing.T) {
	for code, want := range map[string]int{
		"409": 201, "HTTP:409": 201, "4xx": 201, "*": 201, "java.lang.RuntimeException": 201, "Exception": 201,
		"jakarta.ws.rs.WebApplicationException": 201, "(?i)conflict": 201,
		"404": 409, "5xx": 409, "java.io.IOException": 409, "TimedOut": 409, "something else": 409,
	} {
		t.Run(code, func(t *testing.T) {
			t.Parallel()
			serve(t, calling(flowtest.NewMock(t, failing(1, 409)))+`
errors: [{name: e, code: '`+code+`'}]
states: [{name: s, type: operation, actions: [{functionRef: call}], onErrors: [{errorRefs: [e], end: true}], end: true}]`).Do("POST /w", `{}`).Is(want)
		})
	}
}

func TestRetriggerRepeatsOnlyTheFailedStepOfASubflow(t *testing.T) {
	mock := flowtest.NewMock(t, func(w http.ResponseWriter, call flowtest.Call) {
		if call.Number == 2 {
			w.WriteHeader(502)
		}
	})
	s := serve(t, "\nstates: [{name: s, type: operation, actions: [{subFlowRef: child}], end: true}]", "child.sw.yaml",
		"id: child"+calling(mock)+"\nstates: [{name: inner, type: operation, actions: [{functionRef: call}, {functionRef: call}], end: true}]")
	id := s.Do("POST /w", `{}`).Is(500).Has("failedNodeId", `"inner"`).ID()
	s.Do("POST /management/processes/w/instances/"+id+"/retrigger", "").Is(200)
	s.Do("GET /w/"+id, "").Is(404)
	mock.Await(3)
}

func retrying(mock *flowtest.Mock, policy, action string) string {
	return calling(mock) + `
errors: [{name: down, code: 503}, {name: gone, code: 410}]
retries: [{name: r, ` + policy + `}]
states: [{name: s, type: operation, actions: [{functionRef: call, retryRef: r, ` + action + `}], end: true}]`
}

func TestRetryDelaysFollowThePolicy(t *testing.T) {
	for policy, delays := range map[string][]time.Duration{
		"delay: PT10S":                                {10, 10, 10},
		"delay: PT10S, increment: PT2S":               {10, 12, 14},
		"delay: PT10S, multiplier: 2":                 {10, 20, 40},
		"delay: PT10S, multiplier: 4, maxDelay: PT1M": {10, 40, 60},
	} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			mock := flowtest.NewMock(t, failing(99, 503))
			s, clock := serveWithClock(t, retrying(mock, "maxAttempts: 4, "+policy, "retryableErrors: [down]"))
			id := s.start(`{}`).ID()
			for i, seconds := range delays {
				s.Await("GET /w/"+id+"/history", "states.0.retries", fmt.Sprint(i+1))
				clock.Step(seconds*time.Second - time.Millisecond)
				s.Do("PATCH /w/"+id, `{}`).Is(200) // a round runs whatever is due
				mock.Await(i + 1)
				clock.Step(time.Millisecond)
				mock.Await(i + 2)
			}
			s.awaitStatus(id, "Failed").Says("503")
			calls := mock.Await(4)
			if first := calls[0].Header.Get("Idempotency-Key"); first == "" || first != calls[3].Header.Get("Idempotency-Key") {
				t.Errorf("the attempts have the keys %q and %q", first, calls[3].Header.Get("Idempotency-Key"))
			}
		})
	}
}

func TestJitterSpreadsRetriesWithinItsBounds(t *testing.T) {
	for _, jitter := range []string{"0.5", "PT50S"} {
		const instances = 30
		mock := flowtest.NewMock(t, failing(instances, 503))
		s, clock := serveWithClock(t, retrying(mock, "maxAttempts: 2, delay: PT100S, jitter: "+jitter, "retryableErrors: [down]"))
		var ids []string
		for range instances {
			ids = append(ids, s.start(`{}`).ID())
		}
		retriedAfter := func(step time.Duration) int {
			clock.Step(step)
			for _, id := range ids {
				s.Do("PATCH /w/"+id, `{}`) // a round runs whatever is due
			}
			return len(mock.Calls()) - instances
		}
		if early := retriedAfter(49 * time.Second); early != 0 {
			t.Errorf("jitter %s: %d were retried within 49 s", jitter, early)
		}
		clock.Step(50 * time.Second)
		testkit.Eventually(t, func() error { return atLeast(retriedAfter(0), 1, "retried early") })
		if retriedAfter(0) == instances {
			t.Errorf("jitter %s: none was retried late", jitter)
		}
		clock.Step(51 * time.Second)
		mock.Await(2 * instances)
	}
}

func TestWhichErrorsAreRetried(t *testing.T) {
	for name, tc := range map[string]struct {
		workflow, action string
		calls            int
	}{
		"none by default":                  {"", "", 1},
		"those that are listed":            {"", "retryableErrors: [down]", 3},
		"not those that are not":           {"", "retryableErrors: [gone]", 1},
		"all with autoRetries":             {"\nautoRetries: true", "", 3},
		"but not those that are ruled out": {"\nautoRetries: true", "nonRetryableErrors: [down]", 1},
	} {
		t.Run(name, func(t *testing.T) {
			mock := flowtest.NewMock(t, failing(99, 503))
			serve(t, tc.workflow+retrying(mock, "maxAttempts: 3", tc.action)).Do("POST /w", `{}`).Is(500)
			mock.Await(tc.calls)
		})
	}
}

func TestRunawaysEndOnlyTheirOwnInstance(t *testing.T) {
	expression := func(source string) string {
		return "\nfunctions: [{name: f, type: expression, operation: '" + source + "'}]\nerrors: [{name: any, code: '*'}]" +
			"\nstates: [{name: s, type: operation, actions: [{functionRef: f}], onErrors: [{errorRef: any, end: true}], transition: s}]"
	}
	for name, tc := range map[string]struct {
		definition, says string
		patience         time.Duration
	}{
		"an endless loop":                {expression("."), "--max-instance-steps", time.Minute},
		"an endless expression":          {expression("last(repeat(1))"), "--max-evaluation-time", 20 * time.Millisecond},
		"an expression that eats memory": {expression(`reduce range(60) as $i ("x"; . + .) | length`), "its memory", time.Minute},
		"a vast value of shared parts":   {expression("reduce range(60) as $i (1; [., .])"), "--max-request-size", time.Minute},
		"data that keeps growing":        {expression(`{(length | tostring): ("x" * 9999)}`), "--max-request-size", time.Minute},
		"a loop that queues large events": {
			"\nevents: [{name: e, type: e, kind: produced}]\nstates: [{name: s, type: inject, data: {}, transition: {nextState: s, produceEvents: [{eventRef: e, data: '\"x\" * 9999'}]}}]",
			"queued at once", time.Minute},
		"a subflow that calls itself": {"\nstates: [{name: s, type: operation, actions: [{subFlowRef: w}], end: true}]", "nested more than", time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			lim := limits.Default()
			lim.InstanceSteps, lim.EvaluationTime, lim.RequestSize = 2000, tc.patience, 64*limits.KiB
			s := newHost(t, flow.HostOptions{Limits: lim}).deploy(tc.definition)
			s.Do("GET /w/"+s.Do("POST /w", `{}`).Is(500).Says(tc.says).ID(), "").Has("status", `"Failed"`)
			s.deploy("\nstates: [{name: s, type: inject, data: {}, end: true}]").start(`{}`)
			s.sink.Await(0)
		})
	}
}

func TestAWorkflowCannotEscapeTheStepLimitByContinuingAsItself(t *testing.T) {
	lim := limits.Default()
	lim.InstanceSteps = 10
	s := newHost(t, flow.HostOptions{Limits: lim}).deploy("\nstates: [{name: s, type: inject, data: {}, end: {continueAs: w}}]")
	s.start(`{}`)
	s.Await("GET /w", "0.status", `"Failed"`)
}

func TestBadRequestsAreRefusedByCause(t *testing.T) {
	s := serve(t, "\nstates: [{name: s, type: inject, data: {}, end: true}]")
	s.Do("POST /w", `"`+strings.Repeat("x", 4<<20)+`"`).Is(413).Says("4 MiB", "--max-request-size")
	s.Do("POST /w", strings.Repeat("[", 2000)+strings.Repeat("]", 2000)).Is(400).Says("levels")
	s.Do("POST /w", `{"a":`).Is(400).Says("not JSON")
	s.Do("POST /w", `{} {}`).Is(400).Says("not JSON")
	s.Do("POST /nothing", `{}`).Is(404).Says(`"nothing"`)
	s.Do("PUT /w", `{}`).Is(405)
	s.Do("GET /w/%00", "").Is(404)
	s.Do("POST /", `{"specversion":"1.0","id":"1"}`).Is(400).Says("no type")
	s.Do("POST /", `{`, flowtest.EventHeaders("t")...).Is(400).Says("not JSON")
	s.start("")
}
