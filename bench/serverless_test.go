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
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"sluice.dev/sluice/internal/flow"
	"sluice.dev/sluice/internal/flow/flowtest"
	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/testkit"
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
	const connections, each, turns = 16, 250, 10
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

	var workflowTime, echoTime time.Duration
	for b.Loop() {
		for range turns {
			workflowTime += postMany(b, workflow.URL, connections, each)
			echoTime += postMany(b, echo.URL, connections, each)
		}
	}
	requests, share := float64(b.N*turns*connections*each), echoTime.Seconds()/workflowTime.Seconds()
	b.ReportMetric(requests/workflowTime.Seconds(), "workflow-req/s")
	b.ReportMetric(requests/echoTime.Seconds(), "echo-req/s")
	b.ReportMetric(100*share, "%-of-echo")
	if share < 0.5 {
		b.Errorf("the workflow serves %.0f%% of the echo's requests; the target is 50%%", 100*share)
	}
}

// BenchmarkServerlessStart times sluice-runtime from its launch to a workflow's first answer.
func BenchmarkServerlessStart(b *testing.B) {
	dir := testkit.WriteFiles(b, b.TempDir(), testkit.Files{"w.sw.yaml": greetingFlow})
	testkit.Binary(b, "cmd/sluice-runtime")
	var times []time.Duration
	var memory float64
	for b.Loop() {
		for range 11 {
			started := time.Now()
			p := flowtest.Serve(b, nil, dir)
			p.Do("POST /w", `{}`).Is(http.StatusCreated)
			times, memory = append(times, time.Since(started)), max(memory, memoryOf(b, p.PID(), peakResident))
			p.Kill()
		}
	}
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(memory, "idle-MB")
	if memory >= 40 {
		b.Errorf("it idles at %.0f MB; the target is 40", memory)
	}
}

// BenchmarkServerlessWaiting leaves 100,000 instances waiting for an event, each with a timer.
func BenchmarkServerlessWaiting(b *testing.B) {
	const connections, each = 250, 400
	dir := testkit.WriteFiles(b, b.TempDir(), testkit.Files{"w.sw.yaml": waitingFlow})
	for b.Loop() {
		p := flowtest.Serve(b, nil, dir)
		took := postMany(b, p.URL, connections, each)
		memory := memoryOf(b, p.PID(), peakResident)
		b.ReportMetric(connections*each/took.Seconds(), "durable-starts/s")
		b.ReportMetric(memory, "peak-MB")
		if listed := strings.Count(p.Do("GET /w", "").Text, `"id"`); listed != connections*each || memory >= 200 {
			b.Errorf("%d instances wait in %.0f MB; the target is 200", listed, memory)
		}
		b.ReportMetric(memoryOf(b, p.PID(), peakResident), "peak-MB-after-listing")
		p.Kill()
	}
}
