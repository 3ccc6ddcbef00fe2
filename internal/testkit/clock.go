package testkit

import (
	"sync/atomic"
	"time"
)

// SteppedClock runs at the real pace, and can be put forward.
type SteppedClock struct{ ahead atomic.Int64 }

// Now implements clock.PassiveClock.
func (c *SteppedClock) Now() time.Time { return time.Now().Add(time.Duration(c.ahead.Load())) }

// Since implements clock.PassiveClock.
func (c *SteppedClock) Since(moment time.Time) time.Duration { return c.Now().Sub(moment) }

// Step puts the clock forward.
func (c *SteppedClock) Step(by time.Duration) { c.ahead.Add(int64(by)) }
