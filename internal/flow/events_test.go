package flow_test

import (
	"net/http"
	"sync"
	"testing"
	"time"

	cloudevents "github.com/cloudevents/sdk-go/v2/protocol/http"

	"sluice.dev/sluice/internal/flow"
	"sluice.dev/sluice/internal/flow/flowtest"
	"sluice.dev/sluice/internal/testkit"
)

const order = `
events:
  - {name: placed, type: placed, correlation: [{contextAttributeName: orderId}]}
  - {name: paid, type: paid, correlation: [{contextAttributeName: orderId}]}
  - {name: done, type: done, kind: produced, correlation: [{contextAttributeName: orderId}]}`

func TestCorrelationPicksTheInstance(t *testing.T) {
	s := serve(t, order+`
states:
  - {name: a, type: event, onEvents: [{eventRefs: [placed]}], transition: b}
  - {name: b, type: event, onEvents: [{eventRefs: [paid]}], end: {produceEvents: [{eventRef: done, contextAttributes: {note: '${ .note }'}}]}}`)
	s.Send("placed", `{"n":1}`, "orderid", "one")
	s.Send("placed", `{"n":2}`, "orderid", "two")
	s.Send("placed", `{"n":3}`, "orderid", "two")
	s.Send("paid", `{}`, "orderid", "three")
	s.Send("paid", `{}`)
	s.Do("GET /w", "").Has("1.workflowdata", `{"n":2}`).Has("2", "null")
	s.Send("paid", `{"note":"é\r\nx: y"}`, "orderid", "two")
	s.Do("GET /w", "").Has("0.workflowdata", `{"n":1}`).Has("1", "null")
	if sent := s.sink.Await(1)[0].Header; sent.Get("ce-orderid") != "two" || sent.Get("ce-note") != "%C3%A9%0D%0Ax:%20y" {
		t.Errorf("the event has the headers %v", sent)
	}
}

func TestEventsThatAreAllNeededMeetInOneInstance(t *testing.T) {
	s := serve(t, order+`
states: [{name: a, type: event, exclusive: false, onEvents: [{eventRefs: [placed, paid]}], end: {produceEvents: [{eventRef: done}]}}]`)
	sendPairs(t, s, s)
	for _, call := range s.sink.Await(20) {
		if call.Text != `{"paid":1,"placed":1}` {
			t.Errorf("an instance ended with %s", call.Text)
		}
	}
	s.Do("GET /w", "").Has("", `[]`)
}

// sendPairs sends both events of twenty orders, all at once.
func sendPairs(t *testing.T, first, second *served) {
	var senders sync.WaitGroup
	for id := range 20 {
		for eventType, to := range map[string]*served{"placed": first, "paid": second} {
			senders.Go(func() {
				if reply, err := to.Try("POST /", `{"`+eventType+`":1}`, flowtest.EventHeaders(eventType, "orderid", string(rune('a'+id)))...); reply.Status != 202 {
					t.Errorf("got %s, %v", reply.Text, err)
				}
			})
		}
	}
	senders.Wait()
}

func TestAWorkflowThatIsKeptActiveGathersEvents(t *testing.T) {
	s, clock := serveWithClock(t, `
keepActive: true
timeouts: {workflowExecTimeout: {duration: PT1H, runBefore: report}}
events: [{name: reading, type: reading}, {name: report, type: report, kind: produced}]
functions: [{name: add, type: expression, operation: '.all += [.last]'}]
states:
  - {name: gather, type: event, onEvents: [{eventRefs: [reading], eventDataFilter: {toStateData: .last}, actions: [{functionRef: add}]}], end: true}
  - {name: report, type: inject, data: {}, end: {produceEvents: [{eventRef: report, data: .all}]}}`)
	s.Send("reading", "1")
	s.Send("reading", "2")
	clock.Step(time.Hour)
	if got := s.sink.Await(1)[0].Text; got != "[1,2]" {
		t.Errorf("the report is %s", got)
	}
}

func TestACallbackThatComesBeforeTheCallReturnsIsNotLost(t *testing.T) {
	s := newHost(t, flow.HostOptions{})
	mock := flowtest.NewMock(t, func(_ http.ResponseWriter, call flowtest.Call) {
		_, _ = s.Try("POST /", `{"answer":42}`, flowtest.EventHeaders("back", "kogitoprocrefid", call.Header.Get("kogitoprocinstanceid"))...)
	})
	s.deploy(calling(mock)+`
events: [{name: back, type: back}]
states: [{name: s, type: callback, action: {functionRef: call}, eventRef: back, end: true}]`).start(`{}`).Has("workflowdata", `{"answer":42}`)
}

const counter = `
events: [{name: tick, type: tick, source: clock}, {name: stop, type: tick, source: button, dataOnly: false}]
functions: [{name: count, type: expression, operation: .n += 1}]
states:
  - {name: begin, type: inject, data: {n: 0}, transition: wait}
  - {name: wait, type: switch, eventConditions: [{eventRef: tick, transition: count}, {eventRef: stop, eventDataFilter: {data: '{by: .source}'}, transition: rest}]}
  - {name: count, type: operation, actions: [{functionRef: count}], transition: wait}
  - {name: rest, type: sleep, duration: P1D, end: true}`

func TestEventsArriveInEveryModeAndCountOnce(t *testing.T) {
	s := serve(t, counter)
	id, other := s.start(`{}`).ID(), s.start(`{}`).ID()
	repeated := flowtest.EventHeaders("tick")
	s.Do("POST /", "", repeated...).Is(202)
	s.Do("POST /tick", "", repeated...).Is(202)
	s.Do("POST /", `{"specversion":"1.0","id":"a","source":"","type":"tick","data_base64":"eyJiIjo2NH0="}`).Is(202)
	s.Do("POST /", `[{"specversion":"1.0","id":"b","type":"tick"},{"specversion":"1.0","id":"c","type":"unknown"}]`).Is(202)
	s.Send("tick", "", "source", "button", "kogitoprocrefid", id)
	s.Do("GET /w/"+id, "").Has("workflowdata", `{"n":3,"b":64,"by":"button"}`)
	s.Do("GET /w/"+other, "").Has("workflowdata", `{"n":3,"b":64}`)
}

func TestAnActionSendsAnEventAndTakesTheReply(t *testing.T) {
	s := serve(t, `
events: [{name: ask, type: ask, kind: produced}, {name: reply, type: reply}]
states:
  - {name: s, type: operation, transition: rest, actions: [{eventRef: {triggerEventRef: ask, data: .pet, resultEventRef: reply}, actionDataFilter: {results: .slot}}]}
  - {name: rest, type: sleep, duration: P1D, end: true}`)
	id := s.start(`{"pet":"Mia"}`).ID()
	asked := s.sink.Await(1)[0]
	s.Send("reply", `{"slot":{"at":9}}`, "kogitoprocrefid", asked.Header.Get("ce-kogitoprocinstanceid"))
	s.Do("GET /w/"+id, "").Has("workflowdata", `{"pet":`+asked.Text+`,"at":9}`)
}

func TestProducedEventsWaitForTheSinkAndKeepTheirOrder(t *testing.T) {
	s := newHost(t, flow.HostOptions{})
	s.sink = flowtest.NewMock(t, failing(1, 503))
	s.deploy(`
events: [{name: e, type: e, kind: produced}]
states: [{name: s, type: inject, data: {}, end: {produceEvents: [{eventRef: e, data: first}, {eventRef: e, data: second}]}}]`).start(`{}`)
	calls := s.sink.Await(3)
	if calls[1].Text != `"first"` || calls[2].Text != `"second"` || calls[0].Header.Get("ce-id") != calls[1].Header.Get("ce-id") {
		t.Errorf("sent %s, %s and %s", calls[0].Text, calls[1].Text, calls[2].Text)
	}
	testkit.Must(t, cloudEventError(calls[2]))
}

// cloudEventError has the CloudEvents SDK judge a request.
func cloudEventError(call flowtest.Call) error {
	parsed, err := cloudevents.NewEventFromHTTPRequest(call.Request)
	if err != nil {
		return err
	}
	return parsed.Validate()
}
