package flow_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"

	"sluice.dev/sluice/internal/flow"
	"sluice.dev/sluice/internal/flow/flowtest"
	"sluice.dev/sluice/internal/flow/machine"
	"sluice.dev/sluice/internal/flow/store"
	"sluice.dev/sluice/internal/testkit"
)

func TestNoRequestFailsWhileVersionsAreSwapped(t *testing.T) {
	s := serve(t, oneState)
	var done atomic.Bool
	var clients sync.WaitGroup
	for range 4 {
		clients.Go(func() {
			for !done.Load() {
				if reply, err := s.Try("POST /w", `{}`); reply.Status != 201 {
					t.Errorf("got %s, %v", reply.Text, err)
				}
			}
		})
	}
	for version := range 30 {
		s.deploy(fmt.Sprintf("\nstates: [{name: s, type: inject, data: {v: %d}, end: true}]", version)).start(`{}`).Has("workflowdata.v", fmt.Sprint(version))
	}
	done.Store(true)
	clients.Wait()
}

func TestAnInstanceFinishesOnItsOwnDefinitionAfterARestart(t *testing.T) {
	options := flow.HostOptions{Store: embeddedStore(t), Clock: flowtest.NewClock()}
	before := newHost(t, options).deploy(`
events: [{name: e, type: e, kind: produced}]
states:
  - {name: nap, type: sleep, duration: PT1H, transition: tell}
  - {name: tell, type: operation, actions: [{subFlowRef: child}], end: {produceEvents: [{eventRef: e}]}}`,
		"child.sw.yaml", "id: child\nstates: [{name: s, type: inject, data: {version: 1}, end: true}]")
	before.start(`{"n":12345678901234567890123}`)
	before.host.Close()
	options.Clock.(*flowtest.Clock).Step(time.Hour)
	if got := newHost(t, options).deploy(oneState).sink.Await(1)[0].Text; got != `{"n":12345678901234567890123,"version":1}` {
		t.Errorf("it ended with %s", got)
	}
}

func TestAnOldDefinitionGoesWithItsLastInstance(t *testing.T) {
	const waiting = "\nevents: [{name: e, type: e, source: test}]\nstates: [{name: a, type: inject, data: {}, transition: b}, {name: b, type: event, onEvents: [{eventRefs: [e]}], end: true}]"
	for name, open := range map[string]func(*testing.T) flow.Store{
		"embedded": embeddedStore,
		"postgres": func(t *testing.T) flow.Store {
			instances, err := flow.OpenPostgres(t.Context(), flowtest.Postgres(t), "")
			testkit.Must(t, err)
			t.Cleanup(func() { testkit.Must(t, instances.Close()) })
			return instances
		},
	} {
		t.Run(name, func(t *testing.T) {
			clock, instances := flowtest.NewClock(), open(t)
			s := newHost(t, flow.HostOptions{Store: instances, Clock: clock})
			startOn := func(version string) (id, digest string) {
				id = s.deploy("\nversion: " + version + waiting).start(`{}`).ID()
				record, err := instances.Get(t.Context(), id)
				testkit.Must(t, err)
				digest, err = machine.BundleOf(record.Body)
				testkit.Must(t, err)
				return id, digest
			}
			requireStored := func(digest string) {
				t.Helper()
				_, err := instances.GetDefinition(t.Context(), digest)
				testkit.Must(t, err)
			}
			ended, unused := startOn("a")
			_, inUse := startOn("b")
			s.deploy(oneState).Send("e", `{}`, "kogitoprocrefid", ended)
			testkit.Eventually(t, func() error {
				clock.Step(flow.DefaultRetention)
				if _, err := instances.GetDefinition(t.Context(), unused); !errors.Is(err, store.ErrNotFound) {
					return errors.Join(errors.New("the unused definition is still stored"), err)
				}
				return nil
			})
			requireStored(inUse)
			_, deployedAgain := startOn("a")
			requireStored(deployedAgain)
		})
	}
}

func TestReplicasShareInstancesEventsAndSchedules(t *testing.T) {
	address, clock := flowtest.Postgres(t), flowtest.NewClock()
	sink := flowtest.NewMock(t, nil)
	replica := func(scope string) *served {
		instances, err := flow.OpenPostgres(t.Context(), address, scope)
		testkit.Must(t, err)
		t.Cleanup(func() { testkit.Must(t, instances.Close()) })
		s := newHost(t, flow.HostOptions{Store: instances, Clock: clock})
		s.sink = sink
		return s.deploy(order + "\nstates: [{name: a, type: event, exclusive: false, onEvents: [{eventRefs: [placed, paid]}], end: {produceEvents: [{eventRef: done}]}}]")
	}
	one, two, stranger := replica("shop"), replica("shop"), replica("other")
	sendPairs(t, one, two)
	awaitDistinctEvents(t, sink, 20)

	id := one.deploy(counter).start(`{}`).ID()
	var senders sync.WaitGroup
	for _, to := range []*served{one, two, one, two} {
		senders.Go(func() {
			for range 10 {
				if reply, err := to.Try("POST /", "", flowtest.EventHeaders("tick")...); reply.Status != 202 {
					t.Errorf("got %s, %v", reply.Text, err)
				}
			}
		})
	}
	senders.Wait()
	two.Do("GET /w/"+id, "").Has("workflowdata.n", "40")
	stranger.Do("GET /w/"+id, "").Is(404)

	const scheduled = `
start: {stateName: s, schedule: {cron: '0 * * * *'}}
events: [{name: e, type: e, kind: produced}]
states: [{name: s, type: inject, data: {}, end: {produceEvents: [{eventRef: e}]}}]`
	one.deploy(scheduled)
	two.deploy(scheduled)
	for hour := range 3 {
		clock.Step(time.Hour)
		awaitDistinctEvents(t, sink, 21+hour)
	}

	// A call that its replica stops renewing is made again by another, with the same key.
	service := flowtest.NewMock(t, func(w http.ResponseWriter, call flowtest.Call) {
		if call.Number == 1 {
			hang(w, call)
		}
	})
	one.deploy(calling(service) + "\nstates: [{name: s, type: operation, actions: [{functionRef: {refName: call, invoke: async}}], end: true}]").start(`{}`)
	service.Await(1)
	one.host.Close()
	clock.Step(10 * time.Second)
	if calls := service.Await(2); calls[0].Header.Get("Idempotency-Key") != calls[1].Header.Get("Idempotency-Key") {
		t.Error("the repeated call has another idempotency key")
	}
}

// awaitDistinctEvents allows for an event that is sent again because a step of the clock ended its lease.
func awaitDistinctEvents(t *testing.T, sink *flowtest.Mock, want int) {
	t.Helper()
	ids := map[string]bool{}
	testkit.Eventually(t, func() error {
		for _, call := range sink.Calls() {
			ids[call.Header.Get("ce-id")] = true
		}
		return atLeast(len(ids), want, "events")
	})
	if len(ids) > want {
		t.Fatalf("%d events, want %d", len(ids), want)
	}
}

func TestAScheduleStartsInstancesUntilItsEnd(t *testing.T) {
	s, clock := serveWithClock(t, `
start: {stateName: s, schedule: {cron: {expression: '0 0/15 * * * ?', validUntil: '2030-01-07T12:31:00Z'}}}
states: [{name: s, type: sleep, duration: P1D, end: true}]`)
	for i := range 2 {
		s.Do("GET /w", "").Has(fmt.Sprint(i), "null")
		clock.Step(15 * time.Minute)
		s.Await("GET /w", fmt.Sprint(i, ".workflowdata"), "{}")
	}
	clock.Step(48 * time.Hour)
	s.Await("GET /w", "", "[]")
}

func TestAHostWorksUnderAPrefix(t *testing.T) {
	s := newHost(t, flow.HostOptions{Prefix: "/flows/team"}).deploy("\ndataInputSchema: {schema: {type: object, required: [a]}}" + counter)
	started := s.start(`{"a":1}`)
	if got := started.Header.Get("Location"); got != "/flows/team/w/"+started.ID() {
		t.Errorf("Location is %s", got)
	}
	s.Do("POST /w", `{}`).Is(400).Says("missing property 'a'")
	s.Do("PUT /w/"+started.ID(), `{"b":2}`).Is(200).Has("workflowdata", `{"b":2}`)
	s.Do("POST /management/processes/w/instances/"+started.ID()+"/retrigger", "").Is(400)
	s.Do("DELETE /w/"+started.ID(), "").Is(200)
	for _, path := range []string{"", "/live", "/ready", "/started"} {
		s.Do("GET /q/health"+path, "").Is(200).Has("status", `"UP"`)
	}
	metrics := s.Do("GET /q/metrics", "").Text
	for _, line := range []string{`started_total{process_id="w"} 1`, `completed_total{process_id="w",process_state="Aborted"} 1`} {
		if !strings.Contains(metrics, line+"\n") {
			t.Errorf("no %s in:\n%s", line, metrics)
		}
	}
	document, err := openapi3.NewLoader().LoadFromData([]byte(s.Do("GET /q/openapi", "").Has("servers.0.url", `"/flows/team"`).Text))
	testkit.Must(t, err)
	testkit.Must(t, document.Validate(t.Context()))
	if required := document.Paths.Find("/w").Post.RequestBody.Value.Content.Get("application/json").Schema.Value.Required; len(required) != 1 {
		t.Errorf("the input requires %v", required)
	}
	s.host.Remove("w")
	s.Do("POST /w", `{"a":1}`).Is(404)
}
