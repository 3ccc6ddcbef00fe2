package bench

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"sluice.dev/sluice/internal/flow"
	"sluice.dev/sluice/internal/flow/flowtest"
	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/measure"
)

const greetingFlow = `
id: w
states:
  - name: choose
    type: switch
    dataConditions:
      - {condition: '${ .language == "English" }', transition: english}
      - {condition: '${ .language == "Spanish" }', transition: spanish}
    defaultCondition: {transition: english}
  - {name: english, type: inject, data: {greeting: Hello}, end: true}
  - {name: spanish, type: inject, data: {greeting: Hola}, end: true}`

const waitingFlow = `
id: w
events: [{name: paid, type: paid}]
states:
  - {name: open, type: inject, data: {status: open}, transition: wait}
  - {name: wait, type: event, onEvents: [{eventRefs: [paid]}], timeouts: {eventTimeout: P1D}, end: true}`

// postMany sends requests over raw connections, so that the client costs little, and returns how long they took.
func postMany(b *testing.B, url string, connections, each int) time.Duration {
	const body = `{"name":"Ada","language":"Spanish"}`
	request := fmt.Appendf(nil, "POST /w HTTP/1.1\r\nHost: bench\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
	var clients errgroup.Group
	started := time.Now()
	for range connections {
		clients.Go(func() error {
			connection, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
			if err != nil {
				return err
			}
			defer func() { _ = connection.Close() }()
			replies := bufio.NewReader(connection)
			for range each {
				if _, err := connection.Write(request); err != nil {
					return err
				}
				reply, err := http.ReadResponse(replies, nil)
				if err != nil {
					return err
				}
				if _, err := io.Copy(io.Discard, reply.Body); err != nil || reply.StatusCode != http.StatusCreated {
					return fmt.Errorf("got %s", reply.Status)
				}
			}
			return nil
		})
	}
	testkit.Must(b, clients.Wait())
	return time.Since(started)
}

// BenchmarkServerlessThroughput loads a workflow and a bare JSON echo in turns,
// so that a change in the machine's load affects both alike.
func BenchmarkServerlessThroughput(b *testing.B) {
	const connections, each = 16, 250
	definition, problems := flow.Load(b.Context(), flow.MapFS(map[string][]byte{"w.sw.yaml": []byte(greetingFlow)}), "w.sw.yaml", limits.Default())
	testkit.Must(b, problems.Err())
	instances, err := flow.OpenEmbedded(filepath.Join(b.TempDir(), "instances.db"))
	testkit.Must(b, err)
	defer func() { testkit.Must(b, instances.Close()) }()
	host := flow.NewHost(flow.HostOptions{Store: instances})
	defer host.Close()
	testkit.Must(b, host.Deploy(b.Context(), flow.Deployment{Definition: definition}))
	workflow := httptest.NewServer(host)
	defer workflow.Close()
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var data map[string]any
		if json.NewDecoder(r.Body).Decode(&data) == nil {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusCreated)
			_ = json.NewEncoder(w).Encode(data) // the client notices
		}
	}))
	defer echo.Close()

	var workflowRates, echoRates measure.Samples
	for range turns(b) {
		workflowRates = append(workflowRates, connections*each/postMany(b, workflow.URL, connections, each).Seconds())
		echoRates = append(echoRates, connections*each/postMany(b, echo.URL, connections, each).Seconds())
	}
	measure.Report(b, "workflow-req/s", workflowRates)
	measure.Report(b, "echo-req/s", echoRates)
	measure.AtLeast(b, "workflow/echo", workflowRates.Over(echoRates), 0.5)
}

// BenchmarkServerlessStart times sluice-runtime from its launch to a workflow's first answer.
func BenchmarkServerlessStart(b *testing.B) {
	dir := testkit.WriteFiles(b, b.TempDir(), testkit.Files{"w.sw.yaml": greetingFlow})
	testkit.Binary(b, "cmd/sluice-runtime")
	var times, memory measure.Samples
	for range turns(b) {
		started := time.Now()
		p := flowtest.Serve(b, nil, dir)
		p.Do("POST /w", `{}`).Is(http.StatusCreated)
		times.Add(time.Since(started))
		memory = append(memory, measure.PeakMB(b, p.PID()))
		p.Kill()
	}
	measure.AtMost(b, "ms", times, 100)
	measure.AtMost(b, "idle-MB", memory, 40)
}

// BenchmarkServerlessWaiting leaves 100,000 instances waiting for an event, each with a timer.
func BenchmarkServerlessWaiting(b *testing.B) {
	const connections, each = 250, 400
	dir := testkit.WriteFiles(b, b.TempDir(), testkit.Files{"w.sw.yaml": waitingFlow})
	var rates, waiting, listing measure.Samples
	for b.Loop() {
		p := flowtest.Serve(b, nil, dir)
		rates = append(rates, connections*each/postMany(b, p.URL, connections, each).Seconds())
		waiting = append(waiting, measure.PeakMB(b, p.PID()))
		if listed := strings.Count(p.Do("GET /w", "").Text, `"id"`); listed != connections*each {
			b.Errorf("%d instances wait, of %d that were started", listed, connections*each)
		}
		listing = append(listing, measure.PeakMB(b, p.PID()))
		p.Kill()
	}
	measure.Report(b, "durable-starts/s", rates)
	measure.Report(b, "peak-MB-after-listing", listing)
	measure.AtMost(b, "peak-MB", waiting, 200)
}
