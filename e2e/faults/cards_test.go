//go:build faults && linux

package faults

import (
	"context"
	"fmt"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	v1 "sluice.dev/sluice/api/v1alpha1"
	"sluice.dev/sluice/internal/testkit"
)

// card is something that happens in a round, besides its commit and its fault in a write.
type card func(*world)

// deck says how often each card comes in a hand.
type deck []struct {
	card  card
	times int
}

var (
	// stoppages end the process, or may.
	stoppages = deck{{(*world).kill, 3}, {(*world).killTwice, 1}, {(*world).fillDisk, 2}}
	// disturbances leave it running.
	disturbances = deck{{(*world).dropWatches, 10}, {(*world).hangGit, 8}, {(*world).refuseAllWrites, 3}, {(*world).replaceDelivery, 2}}
)

// deal spreads the decks' cards over so many rounds.
func (w *world) deal(rounds int, decks ...deck) []card {
	var hand []card
	for _, entry := range slices.Concat(decks...) {
		hand = append(hand, slices.Repeat([]card{entry.card}, entry.times)...)
	}
	hand = append(hand, make([]card, rounds-len(hand))...)
	w.random.Shuffle(rounds, func(i, j int) { hand[i], hand[j] = hand[j], hand[i] })
	return hand
}

// killInAWrite strikes just before or just after a write is stored, where a crash does the most harm.
func (w *world) killInAWrite() {
	writes, lag := 1+w.random.IntN(20), w.between(0, 5*time.Millisecond)
	w.webhook.awaitWrites(writes)
	time.Sleep(lag)
	if !w.plane().Ended() {
		w.tally.add(kill)
	}
	w.plane().Kill()
	w.note("killed")
	testkit.Eventually(w.t, noStragglers)
}

func (w *world) kill() {
	w.killInAWrite()
	w.start()
}

// killTwice also kills the start that follows.
func (w *world) killTwice() {
	w.killInAWrite()
	starting := w.cli.Start(append([]string{"up", "--listen=127.0.0.1:0"}, upFlags...)...)
	time.Sleep(w.between(50*time.Millisecond, 2500*time.Millisecond))
	if starting.Ended() {
		w.t.Fatalf("sluice up ended by itself: %v", starting.Wait())
	}
	starting.Kill()
	w.tally.add(kill)
	w.start()
}

func (w *world) refuseAllWrites() {
	w.webhook.refuseAllFor(w.between(300*time.Millisecond, 1500*time.Millisecond))
}

func (w *world) hangGit() {
	server, length := w.projects.repos[w.random.IntN(repositories)].server, w.between(500*time.Millisecond, 5*time.Second)
	before := server.Hung.Load()
	if server.Hang.Swap(true) {
		return
	}
	w.lingering.Go(func() {
		time.Sleep(length)
		if server.Hang.Store(false); server.Hung.Load() > before {
			w.tally.add(gitHang)
		}
	})
}

// dropWatches edits a CRD, upon which the API server ends every watch of that kind.
func (w *world) dropWatches() {
	kinds := []struct {
		plural string
		list   client.ObjectList
	}{
		{"projectdeliveries", &v1.ProjectDeliveryList{}}, {"buildruns", &v1.BuildRunList{}}, {"releases", &v1.ReleaseList{}},
		{"compositions", &v1.CompositionList{}}, {"policyworkflowruns", &v1.PolicyWorkflowRunList{}}, {"serverlessworkflows", &v1.ServerlessWorkflowList{}},
	}
	kind := kinds[w.random.IntN(len(kinds))]
	crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: kind.plural + "." + v1.Group}}
	edit := fmt.Appendf(nil, `[{"op": "add", "path": "/spec/versions/0/schema/openAPIV3Schema/description", "value": "as of commit %d"}]`, w.projects.commits)
	ctx, cancel := context.WithCancel(w.t.Context())
	var own watch.Interface
	w.eventually(func() (err error) {
		if own, err = w.plane().Client.Watch(ctx, kind.list, client.MatchingLabels{"matches": "nothing"}); err != nil {
			return err
		}
		return w.api().Patch(ctx, crd, client.RawPatch(types.JSONPatchType, edit))
	})
	// It counts if it ends a watch of the test's own, and the process lives on.
	plane, tooLate := w.plane(), time.AfterFunc(10*time.Second, cancel)
	w.lingering.Go(func() {
		defer cancel()
		for range own.ResultChan() {
		}
		if tooLate.Stop() && plane.Client.List(ctx, kind.list, client.Limit(1)) == nil {
			w.tally.add(droppedWatches)
		}
	})
}

// replaceDelivery deletes a delivery, whose objects must then go, and adds a new one.
func (w *world) replaceDelivery() {
	// Deleting a workflow rightly deletes its instances, and a new delivery has nothing to roll back to.
	plain := slices.DeleteFunc(w.projects.live(), func(a *app) bool { return a.serves || a.verified })
	old := plain[w.random.IntN(len(plain))]
	w.projects.retire(old)
	w.eventually(func() error {
		return client.IgnoreNotFound(w.api().Delete(w.t.Context(), &v1.ProjectDelivery{ObjectMeta: w.plane().Meta(old.name)}))
	})
	var added v1.ProjectDelivery
	testkit.Must(w.t, yaml.UnmarshalStrict([]byte(w.projects.add(*old).delivery()), &added))
	added.Namespace = namespace
	w.eventually(func() error { return client.IgnoreAlreadyExists(w.api().Create(w.t.Context(), &added)) })
}
