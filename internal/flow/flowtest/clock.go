package flowtest

import (
	"sync"
	"time"
)

// Clock stands still until it is stepped.
type Clock struct {
	mu      sync.Mutex
	now     time.Time
	waiters []chan time.Time
}

// NewClock starts at noon on Monday, 7 January 2030.
func NewClock() *Clock { return &Clock{now: time.Date(2030, time.January, 7, 12, 0, 0, 0, time.UTC)} }

// Now returns the time.
func (c *Clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now
}

// After fires at the next step of any length; the engine then looks at the time for itself.
func (c *Clock) After(time.Duration) <-chan time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	waiter := make(chan time.Time, 1)
	c.waiters = append(c.waiters, waiter)
	return waiter
}

// Step moves the time on.
func (c *Clock) Step(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now = c.now.Add(d)
	for _, waiter := range c.waiters {
		waiter <- c.now
	}
	c.waiters = nil
}
