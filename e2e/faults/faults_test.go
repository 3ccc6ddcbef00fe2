//go:build faults && linux

// Package faults drives the real program under load through faults that come
// from outside it, and checks what docs/reliability.md promises.
package faults

import (
	"flag"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

var (
	seedFlag = flag.Uint64("seed", 0, "decides the commits and the faults; 0 picks one")
	soakFlag = flag.Duration("soak", 0, "how long TestSoak runs; 0 leaves it out")
)

const (
	leastCommits = 200
	leastFaults  = 200
)

func seed(t *testing.T) uint64 {
	chosen := *seedFlag
	if chosen == 0 {
		chosen = uint64(rand.Uint32()) + 1
	}
	t.Logf("seed %d; repeat it with SEED=%[1]d", chosen)
	return chosen
}

func TestNothingIsLostUnderFaults(t *testing.T) {
	const pace, mostHands = 150 * time.Millisecond, 3
	w := newWorld(t, seed(t), pace)
	hand := w.deal(leastCommits, stoppages, disturbances)
	// A fault that found nothing to hit does not count, so one hand may not be enough.
	for played := 0; played < len(hand) || w.shortfall() != nil; played++ {
		if played == mostHands*len(hand) {
			t.Fatalf("after %d rounds, %v", played, w.shortfall())
		}
		w.round(hand[played%len(hand)])
	}
	w.settle()
	if !t.Failed() {
		w.proveThatChecksCanFail()
	}
}

func TestSoak(t *testing.T) {
	if *soakFlag == 0 {
		t.Skip("run it with `make soak`")
	}
	const pace, samples, shortHand = time.Second, 180, 30
	w := newWorld(t, seed(t), pace)
	start := time.Now()
	var gauges gauges
	play := func(card card) {
		w.round(card)
		if time.Since(start) >= time.Duration(len(gauges))**soakFlag/samples {
			gauges = append(gauges, w.gauge(time.Since(start)))
		}
	}
	// A restart would hide a leak, so one process lives through all but the first sixth.
	// These hands are short and played to their end, so that a slow machine also meets every fault.
	for time.Since(start) < *soakFlag/6 {
		for _, card := range w.deal(shortHand, stoppages) {
			play(card)
		}
	}
	calm, hand := time.Since(start), w.deal(leastCommits, disturbances)
	for played := 0; time.Since(start) < *soakFlag; played++ {
		play(hand[played%len(hand)])
	}
	if len(gauges.since(calm)) < 3 {
		t.Fatalf("the soak was too short: the kills took until %v", calm)
	}
	verdicts, grown := gauges.since(calm).growth()
	t.Logf("\n%s\n%s", gauges.table(), strings.Join(verdicts, "\n"))
	if grown {
		t.Error("the control plane grows under a steady load")
	}
	if err := w.shortfall(); err != nil {
		t.Errorf("the soak was too short: %v", err)
	}
	w.settle()
}
