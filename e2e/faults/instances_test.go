//go:build faults && linux

package faults

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"sluice.dev/sluice/internal/flow/flowtest"
)

// leastWaiting is how many instances wait at any time, once that many were started.
const leastWaiting = 40

type instance struct{ workflow, id string }

// report is what an instance sends at its end.
type report struct {
	ID                 string
	StartedOn, EndedOn int
}

// instances starts serverless instances and sends them their events. It repeats nothing that was acknowledged.
type instances struct {
	t         *testing.T
	planeURL  func() string
	reportURL string
	stop      func()
	// waiting belongs to the goroutine of begin until stop has returned.
	waiting        []instance
	noSpaceReplies atomic.Int64

	mu      sync.Mutex
	started []instance
	reports map[string]report
}

func newInstances(t *testing.T, planeURL func() string) *instances {
	in := &instances{t: t, planeURL: planeURL, reports: map[string]report{}}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		var sent report
		if json.NewDecoder(request.Body).Decode(&sent) == nil {
			in.mu.Lock()
			defer in.mu.Unlock()
			in.reports[sent.ID] = sent
		}
	}))
	t.Cleanup(server.Close)
	in.reportURL = server.URL
	return in
}

func (in *instances) begin(random *rand.Rand, pace time.Duration, workflows []string) {
	ctx, cancel := context.WithCancel(in.t.Context())
	var working sync.WaitGroup
	in.stop = func() { cancel(); working.Wait() }
	in.t.Cleanup(in.stop)
	working.Go(func() {
		for ticks := time.Tick(pace); ctx.Err() == nil; <-ticks {
			// A request that fails was not acknowledged, and nothing is promised for it.
			_, _ = in.start(workflows[random.IntN(len(workflows))])
			if len(in.waiting) > leastWaiting {
				_ = in.finish(random.IntN(len(in.waiting)))
			}
		}
	})
}

func (in *instances) send(workflow, request string, want int, headers ...string) (flowtest.Reply, error) {
	reply, err := flowtest.Client{T: in.t, URL: in.planeURL() + "/workflows/" + namespace + "/" + workflow}.Try(request, "{}", headers...)
	if strings.Contains(reply.Text, noSpace) {
		in.noSpaceReplies.Add(1)
	}
	if err == nil && reply.Status != want {
		err = fmt.Errorf("%s of %s answers %d %s", request, workflow, reply.Status, reply.Text)
	}
	return reply, err
}

func (in *instances) start(workflow string) (instance, error) {
	reply, err := in.send(workflow, "POST /"+workflow, http.StatusCreated)
	if err != nil {
		return instance{}, err
	}
	started := instance{workflow, reply.ID()}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.waiting, in.started = append(in.waiting, started), append(in.started, started)
	return started, nil
}

func (in *instances) finish(index int) error {
	waiter := in.waiting[index]
	_, err := in.send(waiter.workflow, "POST /", http.StatusAccepted, flowtest.EventHeaders("finish", "kogitoprocrefid", waiter.id)...)
	if err == nil {
		in.waiting = slices.Delete(in.waiting, index, index+1)
	}
	return err
}

func (in *instances) acknowledged() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.started)
}

// allFinish sends the outstanding events. Every acknowledged instance must then end, on the definition that it started with.
func (in *instances) allFinish() error {
	for len(in.waiting) > 0 {
		if err := in.finish(0); err != nil {
			return err
		}
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	var problems []error
	for _, started := range in.started {
		if sent, ended := in.reports[started.id]; !ended {
			problems = append(problems, fmt.Errorf("the acknowledged instance %v is lost", started))
		} else if sent.StartedOn != sent.EndedOn {
			problems = append(problems, fmt.Errorf("the instance %v started on version %d and ended on %d", started, sent.StartedOn, sent.EndedOn))
		}
	}
	return errors.Join(problems...)
}
