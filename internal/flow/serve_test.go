package flow_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"sluice.dev/sluice/internal/flow/flowtest"
	"sluice.dev/sluice/internal/testkit"
)

func TestServeReloadsOnSaveAndKeepsTheLastGoodVersion(t *testing.T) {
	t.Parallel()
	version := func(exit string) string {
		return "id: w\nconstants: parts/constants.yaml\nstates:\n- name: s\n  type: switch\n  dataConditions: []\n" +
			"  stateDataFilter: {output: '[$CONST.v, $SECRET.a, $SECRET.b.c, $SECRET.d]'}\n  defaultCondition: " + exit
	}
	dir := testkit.WriteFiles(t, t.TempDir(), testkit.Files{
		"w.sw.yaml": version("{end: true}"), "parts/constants.yaml": "v: 1", "application.properties": "a=file\nb.c=file\nd=file",
	})
	p := flowtest.Serve(t, []string{"B_C=env", "D=env"}, dir, "-Dd=flag")
	p.Do("POST /w", "").Is(201).Has("workflowdata", `[1,"file","env","flag"]`)
	testkit.WriteFiles(t, dir, testkit.Files{"parts/constants.yaml": "v: 2"})
	p.Await("POST /w", "workflowdata.0", "2")

	testkit.WriteFiles(t, dir, testkit.Files{"w.sw.yaml": version("{transition: nowhere}")})
	p.AwaitOutput(`w.sw.yaml:8:22: "nowhere" is not defined`)
	p.Do("POST /w", "").Is(201).Has("workflowdata.0", "2")

	testkit.WriteFiles(t, dir, testkit.Files{"new/other.sw.yaml": "id: other" + oneState})
	p.Await("GET /", "", `["other","w"]`)
	testkit.Must(t, os.Remove(filepath.Join(dir, "w.sw.yaml")))
	p.Await("GET /", "", `["other"]`)
	if code := p.Stop(); code != 0 {
		t.Errorf("exit %d:\n%s", code, p.Output())
	}
}

func TestServeRefusesBadUsageWithExitCodeTwo(t *testing.T) {
	t.Parallel()
	dir := testkit.WriteFiles(t, t.TempDir(), testkit.Files{
		"good/a.sw.yaml": "id: w" + oneState, "twin.sw.yaml": "id: w" + oneState, "bad.sw.yaml": "id: w\nfunctions: fns.yaml" + oneState, "empty/note.txt": "",
	})
	for args, says := range map[string]string{
		"bad.sw.yaml": `bad.sw.yaml:2:1: the file "fns.yaml" does not exist`, "absent": "absent", "empty": "no workflow definition",
		"good twin.sw.yaml": `has the id "w" too`, "good --sink nowhere": "--sink", "good -D novalue": "NAME=VALUE", "good --listen 80": "--listen",
		"good --keep-history 10ms": "at least 1s",
	} {
		cmd := exec.CommandContext(t.Context(), testkit.Binary(t, "cmd/sluice-runtime"), strings.Fields("serve --listen 127.0.0.1:0 --data-dir data "+args)...)
		cmd.Dir = dir
		if output, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 2 || !strings.Contains(string(output), says) {
			t.Errorf("%s: exit %d, %s; want %s", args, cmd.ProcessState.ExitCode(), output, says)
		}
	}
}

func TestAThousandWaitingInstancesFinishThoughTheServerIsKilled(t *testing.T) {
	for name, storeFlags := range map[string]func(*testing.T) (flags []string, replicas int){
		"embedded":   func(t *testing.T) ([]string, int) { return []string{"--data-dir", t.TempDir()}, 1 },
		"PostgreSQL": func(t *testing.T) ([]string, int) { return []string{"--postgres", flowtest.Postgres(t)}, 2 },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const instances = 1000
			service, sink := flowtest.NewMock(t, nil), flowtest.NewMock(t, nil)
			dir := testkit.WriteFiles(t, t.TempDir(), testkit.Files{"w.sw.yaml": "id: w" + calling(service) + `
events: [{name: go, type: go}, {name: done, type: done, kind: produced}]
states:
  - {name: begin, type: inject, data: {}, transition: wait}
  - {name: wait, type: event, onEvents: [{eventRefs: [go], actions: [{functionRef: call}]}], transition: nap}
  - {name: nap, type: sleep, duration: PT0.2S, end: {produceEvents: [{eventRef: done}]}}`})
			flags, replicas := storeFlags(t)
			servers := make([]atomic.Pointer[flowtest.Process], replicas)
			restart := func(i int) {
				servers[i].Store(flowtest.Serve(t, []string{"K_SINK=" + sink.URL}, append(flags, dir)...))
			}
			for i := range servers {
				restart(i)
			}
			var acknowledged atomic.Int64
			// send repeats a request until it is acknowledged, and then never again.
			send := func(request, body string, headers ...string) (reply flowtest.Reply) {
				testkit.Eventually(t, func() (err error) {
					if reply, err = servers[rand.IntN(replicas)].Load().Try(request, body, headers...); err == nil && reply.Status >= http.StatusMultipleChoices {
						err = fmt.Errorf("got %d %s", reply.Status, reply.Text)
					}
					return err
				})
				return reply
			}
			ids := make([]string, instances)
			forEach(instances, func(i int) { ids[i] = send("POST /w", fmt.Sprintf(`{"n":%d}`, i)).ID() }).Wait()
			senders := forEach(instances, func(i int) {
				send("POST /", fmt.Sprintf(`{"m":%d}`, i), flowtest.EventHeaders("go", "kogitoprocrefid", ids[i])...)
				acknowledged.Add(1)
			})
			for point := int64(0); point < instances; point += 50 + rand.Int64N(150) {
				testkit.Eventually(t, func() error { return atLeast(int(acknowledged.Load()), int(point), "events acknowledged") })
				victim := rand.IntN(replicas)
				servers[victim].Load().Kill()
				restart(victim)
			}
			senders.Wait()

			ended := map[string]string{}
			testkit.Eventually(t, func() error {
				for _, call := range sink.Calls() {
					ended[call.Header.Get("ce-kogitoprocinstanceid")] = call.Text
				}
				return atLeast(len(ended), instances, "instances finished")
			})
			for i, id := range ids {
				if want := fmt.Sprintf(`{"m":%d,"n":%d}`, i, i); ended[id] != want {
					t.Fatalf("instance %d ended with %s", i, ended[id])
				}
			}
			keys := map[string]bool{}
			for _, call := range service.Calls() {
				keys[call.Header.Get("Idempotency-Key")] = true
			}
			if len(keys) != instances {
				t.Errorf("%d calls have %d idempotency keys", len(service.Calls()), len(keys))
			}
			servers[0].Load().Do("GET /w", "").Has("", "[]")
		})
	}
}

func forEach(count int, do func(int)) *sync.WaitGroup {
	const workers = 16
	var group sync.WaitGroup
	for first := range workers {
		group.Go(func() {
			for i := first; i < count; i += workers {
				do(i)
			}
		})
	}
	return &group
}

func atLeast(got, want int, what string) error {
	if got < want {
		return fmt.Errorf("%d %s, want %d", got, what, want)
	}
	return nil
}
