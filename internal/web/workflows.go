package web

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/cli/operate"
	"sluice.dev/sluice/internal/web/graph"
)

const (
	callTimeout = time.Minute
	maxAnswer   = 1 << 20
)

func (v *visit) workflows(ctx context.Context) (page, error) {
	var list v1.ServerlessWorkflowList
	err := v.list(ctx, &list)
	return page{Template: "workflows", Title: "Workflows", Section: "workflows", Data: tableOf(list.Items), follows: []client.ObjectList{&v1.ServerlessWorkflowList{}}}, err
}

type workflowView struct {
	*v1.ServerlessWorkflow
	Diagram *graph.Drawing
	// Request fills the form, and Answer is what the workflow said to it.
	Request string
	Answer  *answer
	// InstanceID is the instance that was asked for. Unreadable says why Instance is nil.
	InstanceID string
	Instance   *instance
	Unreadable error
}

// instance is a workflow's answer to a request for a history.
type instance struct {
	Status, FailedNodeID, Message string
	StartedAt, EndedAt            time.Time
	OmittedStates                 int
	States                        []struct {
		Name, Subflow, Error string
		EnteredAt, LeftAt    time.Time
	}
}

type answer struct {
	Status int
	Body   string
}

func (v *visit) workflow(ctx context.Context) (page, error) { return v.workflowPage(ctx, "", nil) }

func (v *visit) workflowPage(ctx context.Context, request string, answered *answer) (page, error) {
	workflow := &v1.ServerlessWorkflow{}
	if err := v.user.Get(ctx, v.key, workflow); err != nil {
		return page{}, err
	}
	view := workflowView{
		ServerlessWorkflow: workflow, Answer: answered, InstanceID: strings.TrimSpace(v.query.Get("instance")),
		Request: cmp.Or(request, workflow.Annotations[operate.SampleRequestAnnotation], "{}"),
	}
	if view.InstanceID != "" {
		view.Instance, view.Unreadable = v.readInstance(ctx, workflow, view.InstanceID)
	}
	view.Diagram = drawWorkflow(workflow.Spec.Flow.Raw, view.Instance)
	return page{
		Template: "workflow", Title: workflow.Name, Section: "workflows", Data: view,
		follows: []client.ObjectList{&v1.ServerlessWorkflowList{}}, restless: view.Instance != nil && view.Instance.Status == "Active",
	}, nil
}

var instanceID = regexp.MustCompile(`^[\w-]+$`)

func (d *dashboard) readInstance(ctx context.Context, workflow *v1.ServerlessWorkflow, id string) (*instance, error) {
	if !instanceID.MatchString(id) {
		return nil, errors.New("that is not the id of an instance; copy it from a workflow's answer")
	}
	answered, err := d.ask(ctx, workflow, http.MethodGet, "/"+id+"/history", "")
	if err != nil {
		return nil, err
	}
	found := &instance{}
	if err := json.Unmarshal([]byte(answered.Body), found); err != nil || answered.Status != http.StatusOK {
		return nil, fmt.Errorf("the workflow answered %d: %s", answered.Status, cmp.Or(found.Message, answered.Body))
	}
	return found, nil
}

// callWorkflow starts an instance, and shows the answer beside the path that it took.
func (d *dashboard) callWorkflow(w http.ResponseWriter, r *http.Request) {
	v, workflow := d.newVisit(r), &v1.ServerlessWorkflow{}
	var answered *answer
	err := cmp.Or(r.ParseForm(), v.user.Get(r.Context(), v.key, workflow))
	request := r.PostForm.Get("request")
	if err == nil {
		answered, err = d.ask(r.Context(), workflow, http.MethodPost, "", request)
	}
	if err != nil {
		d.write(w, refusedAction(err, r.URL.EscapedPath()))
		return
	}
	var started struct{ ID string }
	if v.query.Del("instance"); json.Unmarshal([]byte(answered.Body), &started) == nil && started.ID != "" {
		v.query.Set("instance", started.ID)
	}
	d.write(w, v.load(r.Context(), func(v *visit, ctx context.Context) (page, error) { return v.workflowPage(ctx, request, answered) }))
}

// ask sends a new request, with none of the browser's headers.
func (d *dashboard) ask(ctx context.Context, workflow *v1.ServerlessWorkflow, method, below, body string) (*answer, error) {
	address, transport, err := d.wayTo(workflow)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithTimeout(ctx, callTimeout)
	defer stop()
	request, err := http.NewRequestWithContext(ctx, method, address+below, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	// A client would follow a redirect, and take the user's credentials along.
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("calling the workflow: %w", err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if indented := new(bytes.Buffer); json.Indent(indented, text, "", "  ") == nil {
		text = indented.Bytes()
	}
	return &answer{Status: response.StatusCode, Body: string(text)}, err
}

// wayTo leads to the embedded listener or through the API server, whatever host the status names.
func (d *dashboard) wayTo(workflow *v1.ServerlessWorkflow) (address string, transport http.RoundTripper, err error) {
	if workflow.Status.Address.URL == "" {
		return "", nil, errors.New("the workflow has no address yet; wait until it is running")
	}
	if d.Listener != "" {
		address, err = url.JoinPath(d.Listener, "workflows", workflow.Namespace, workflow.Name, workflow.Name)
		return address, http.DefaultTransport, err
	}
	server, _, err := rest.DefaultServerUrlFor(d.Config)
	if err != nil {
		return "", nil, err
	}
	transport, err = rest.TransportFor(d.Config)
	return server.JoinPath("api/v1/namespaces", workflow.Namespace, "services", workflow.Name+":http", "proxy", workflow.Name).String(), transport, err
}
