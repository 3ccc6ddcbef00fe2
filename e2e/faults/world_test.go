//go:build faults && linux

package faults

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"sluice.dev/sluice/internal/datadir"
	"sluice.dev/sluice/internal/testkit"
	"sluice.dev/sluice/internal/testkit/sluicetest"
)

const (
	namespace = "default"
	noSpace   = "no space left on device"
)

// upFlags shorten the histories, so that a run of minutes fills them and sees them pruned.
var upFlags = []string{"--source-timeout=3s", "--build-history=10", "--keep-releases=3", "--keep-history=1m", "--keep-log=384KiB"}

// world is a control plane with its load, its faults and its checks.
type world struct {
	t *testing.T
	// random decides the faults. Commits and instances have their own, so that timing does not change what a seed gives.
	random *rand.Rand
	pace   *time.Ticker
	began  time.Time

	cli *sluicetest.CLI
	// running is read by the webhook and the instances' client as well.
	running atomic.Pointer[sluicetest.ControlPlane]
	disk    disk
	tempDir string

	projects  *projects
	instances *instances
	webhook   *webhook
	witness   *witness
	tally     tally
	// lingering waits for the faults that end by themselves.
	lingering sync.WaitGroup
}

// newWorld returns once every delivery has delivered its first commit.
func newWorld(t *testing.T, seed uint64, pace time.Duration) *world {
	w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), pace: time.NewTicker(pace), disk: mountDisk(t), cli: sluicetest.New(t), tempDir: t.TempDir(), began: time.Now()}
	w.cli.DataDir, w.cli.Env = datadir.Dir(filepath.Join(string(w.disk), "data")), []string{"TMPDIR=" + w.tempDir}
	t.Cleanup(w.keepLog)
	// Another test may install a newer program during a soak.
	if own := filepath.Join(t.TempDir(), "sluice"); os.Link(w.cli.Binary, own) == nil {
		w.cli.Binary = own
	}
	w.instances = newInstances(t, func() string { return w.plane().Endpoint.URL })
	w.projects = newProjects(t, rand.New(rand.NewPCG(seed, 2)), w.instances.reportURL)
	w.witness = newWitness(w.projects, w.api)
	w.webhook = newWebhook(t, w.witness, &w.tally)

	w.start()
	w.webhook.install(w.plane().Env)
	w.plane().Apply(policies)
	for _, app := range w.projects.live() {
		w.plane().Apply(app.delivery())
	}
	w.awaitConvergence()
	w.plantBystanders()
	w.instances.begin(rand.New(rand.NewPCG(seed, 1)), pace, w.projects.workflows())
	w.note("the first commits are delivered")
	return w
}

func (w *world) plane() *sluicetest.ControlPlane { return w.running.Load() }

func (w *world) api() client.Client { return w.plane().Client }

func (w *world) start() { w.running.Store(w.cli.Up(upFlags...)) }

// revive is a service manager. A full disk is the one reason for which Sluice may stop, and it must say so.
func (w *world) revive() {
	if !w.plane().Ended() {
		return
	}
	if result := w.plane().Wait(); !strings.Contains(result.Stderr, noSpace) {
		w.t.Fatalf("sluice up ended by itself: %v", result)
	}
	w.note("the full disk stopped the control plane")
	w.start()
}

func (w *world) eventually(check func() error) {
	w.t.Helper()
	testkit.Eventually(w.t, func() error {
		w.revive()
		return check()
	})
}

// round is one commit, one fault in a write, and the card's fault if there is a card.
func (w *world) round(card card) {
	const mostArmed = 4
	w.revive()
	w.load()
	// On a slow machine the load slows too. Faults that queue up would never take effect.
	if w.webhook.arm(randomWriteFault(w.random)) > mostArmed {
		w.webhook.awaitWrites(mostSpared)
	}
	if card != nil {
		card(w)
	}
}

func (w *world) load() {
	<-w.pace.C
	w.projects.commit()
}

// settle ends the load and the faults, and makes every check.
func (w *world) settle() {
	w.instances.stop()
	w.webhook.disarm()
	w.lingering.Wait()
	w.note("%d commits to %d deliveries, %d acknowledged instances, and %v", w.projects.commits, len(w.projects.apps), w.instances.acknowledged(), &w.tally)
	defer func() {
		for _, broken := range w.witness.take() {
			w.t.Error(broken)
		}
	}()
	w.awaitConvergence()
	for _, check := range []func() error{w.instances.allFinish, w.objectsAsApplied, w.bystandersUntouched, w.noOrphans, w.noProcesses, w.noLeftoverFiles} {
		w.eventually(check)
	}
	w.note("all has converged; %s", w.witness.summary())
}

func (w *world) note(format string, args ...any) {
	w.t.Helper()
	w.t.Logf("%5.1fs %s", time.Since(w.began).Seconds(), fmt.Sprintf(format, args...))
}

// keepLog saves the control plane's log from the disk that is about to go. `go test -artifacts` keeps it.
func (w *world) keepLog() {
	if log, err := os.ReadFile(w.cli.DataDir.Path(datadir.Log)); err == nil {
		testkit.WriteFiles(w.t, w.t.ArtifactDir(), testkit.Files{string(datadir.Log): string(log)})
	}
}

func (w *world) between(least, most time.Duration) time.Duration {
	return least + time.Duration(w.random.Int64N(int64(most-least)))
}
