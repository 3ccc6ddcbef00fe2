package flow_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"sluice.dev/sluice/internal/flow"
	"sluice.dev/sluice/internal/flow/flowtest"
	"sluice.dev/sluice/internal/flow/program"
	"sluice.dev/sluice/internal/flow/value"
	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/testkit"
)

type kogitoWorkflow struct {
	Definition string
	Config     map[string]string
	Mocks      []kogitoMock
	Cases      []struct {
		Name  string
		Steps []json.RawMessage
	}
}

type kogitoMock struct {
	Service, Request, Fault string
	Query                   map[string]string
	Body, Reply             value.Box
	HasHeaders              []string `json:"has_headers"`
	Status                  int
	ContentType             string `json:"content_type"`
}

type kogitoChecks struct {
	Equals   map[string]value.Box
	Contains map[string]string
	Null     []string
	NotNull  []string `json:"not_null"`
	Size     map[string]int
}

type kogitoStep struct {
	kogitoChecks
	Request       string
	Status        int
	Body          json.RawMessage
	Headers       map[string]string
	WithinSeconds int          `json:"within_seconds"`
	AfterSeconds  int          `json:"after_seconds"`
	SendEvent     value.Object `json:"send_event"`
	ExpectEvent   *struct {
		kogitoChecks
		Type string
	} `json:"expect_event"`
}

func TestKogitoCases(t *testing.T) {
	raw, err := os.ReadFile(testkit.Conformance(t, "kogito", "cases.json"))
	testkit.Must(t, err)
	var workflows []kogitoWorkflow
	testkit.Must(t, json.Unmarshal(raw, &workflows))
	cases := 0
	for _, workflow := range workflows {
		for _, c := range workflow.Cases {
			cases++
			t.Run(path.Dir(workflow.Definition)+"/"+c.Name, func(t *testing.T) {
				t.Parallel()
				run := kogitoRun{clock: flowtest.NewClock()}
				run.served = newHost(t, flow.HostOptions{Clock: run.clock})
				run.deployFolder(workflow)
				for _, step := range c.Steps {
					run.step(step)
				}
			})
		}
	}
	if cases < 41 {
		t.Fatalf("found only %d cases", cases)
	}
}

type kogitoRun struct {
	*served
	clock *flowtest.Clock
	id    string
}

func (r *kogitoRun) deployFolder(workflow kogitoWorkflow) {
	for _, mock := range workflow.Mocks {
		property := "kogito.sw.functions." + mock.Service + ".url"
		if strings.Contains(mock.Service, ".") {
			property = "quarkus.rest-client." + regexp.MustCompile(`\W`).ReplaceAllString(path.Base(mock.Service), "_") + ".url"
		}
		r.properties[property] = flowtest.NewMock(r.T, func(w http.ResponseWriter, call flowtest.Call) {
			answerAsKogitoMock(w, call, mock.Service, workflow.Mocks)
		}).URL
	}
	files := os.DirFS(testkit.Conformance(r.T, "kogito"))
	for _, name := range program.FindDefinitions(files, path.Dir(workflow.Definition)) {
		definition, problems := flow.Load(r.T.Context(), files, name, limits.Default())
		if len(problems) > 0 {
			r.T.Fatal(problems)
		}
		testkit.Must(r.T, r.host.Deploy(r.T.Context(), flow.Deployment{Definition: definition, Properties: r.properties, Defaults: workflow.Config, Sink: r.sink.URL}))
	}
}

func answerAsKogitoMock(w http.ResponseWriter, call flowtest.Call, service string, mocks []kogitoMock) {
	body, _ := value.Decode([]byte(call.Text))
	for _, mock := range mocks {
		matches := mock.Service == service && mock.Request == call.Method+" "+call.URL.Path && (mock.Body.V == nil || value.Equal(mock.Body.V, body)) &&
			!slices.ContainsFunc(mock.HasHeaders, func(name string) bool { return call.Header.Get(name) == "" })
		for name, text := range mock.Query {
			matches = matches && call.URL.Query().Get(name) == text
		}
		if matches && mock.Fault != "" {
			flowtest.Drop(w, call)
		} else if matches {
			w.Header().Set("Content-Type", mock.ContentType)
			w.WriteHeader(mock.Status)
			_, _ = io.WriteString(w, value.Text(mock.Reply.V))
			return
		}
	}
	w.WriteHeader(http.StatusTeapot)
}

func (r *kogitoRun) step(raw json.RawMessage) {
	var step kogitoStep
	testkit.Must(r.T, json.Unmarshal([]byte(strings.NewReplacer("{id}", r.id, "{uuid}", uuid.NewString()).Replace(string(raw))), &step))
	r.clock.Step(time.Duration(step.AfterSeconds) * time.Second)
	switch {
	case step.SendEvent != nil:
		step.SendEvent["id"], step.SendEvent["specversion"] = uuid.NewString(), "1.0"
		r.Do("POST /", value.Text(step.SendEvent), "Content-Type", "application/cloudevents+json").Is(202)
	case step.ExpectEvent != nil:
		call := r.sink.Await(1)[0]
		data, err := value.Decode([]byte(call.Text))
		testkit.Must(r.T, err)
		if got := call.Header.Get("ce-type"); got != step.ExpectEvent.Type {
			r.T.Fatalf("the event has type %q", got)
		}
		testkit.Must(r.T, step.ExpectEvent.check(value.Object{"data": data, "kogitoprocinstanceid": call.Header.Get("ce-kogitoprocinstanceid")}))
	case step.WithinSeconds > 0:
		r.clock.Step(time.Duration(step.WithinSeconds) * time.Second)
		testkit.Eventually(r.T, func() error { return r.request(step) })
	default:
		testkit.Must(r.T, r.request(step))
	}
}

func (r *kogitoRun) request(step kogitoStep) error {
	var headers []string
	for name, text := range step.Headers {
		headers = append(headers, name, text)
	}
	reply := r.Do(step.Request, string(step.Body), headers...)
	if r.id == "" {
		r.id = reply.ID()
	}
	if step.Status != 0 && reply.Status != step.Status {
		return fmt.Errorf("%s: got %d %s, want %d", step.Request, reply.Status, reply.Text, step.Status)
	}
	return step.check(reply.Body)
}

func (c kogitoChecks) check(body any) error {
	var wrong []string
	expect := func(path string, holds bool) {
		if !holds {
			wrong = append(wrong, path)
		}
	}
	for path, want := range c.Equals {
		expect(path, value.Equal(flowtest.At(body, path), want.V))
	}
	for path, want := range c.Contains {
		expect(path, strings.Contains(value.Text(flowtest.At(body, path)), want))
	}
	for _, path := range slices.Concat(c.Null, c.NotNull) {
		expect(path, (flowtest.At(body, path) == nil) == slices.Contains(c.Null, path))
	}
	for path, want := range c.Size {
		object, _ := flowtest.At(body, path).(value.Object)
		list, _ := flowtest.At(body, path).([]any)
		expect(path, len(object)+len(list) == want)
	}
	if wrong != nil {
		return fmt.Errorf("%v not as expected in %s", wrong, value.Text(body))
	}
	return nil
}
