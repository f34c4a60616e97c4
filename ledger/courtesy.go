package ledger

import (
	"sync"
	"time"
)

// giveWayFor is how long another host has to start after it was woken. Without
// that head start it would lose every time to a host that comes straight back.
const giveWayFor = 50 * time.Millisecond

// courtesy keeps a host that runs a job in a loop from starving the others. It remembers
// the last run of this store whose end woke a waiter, so that the next start lets that
// waiter go first.
type courtesy struct {
	mu        sync.Mutex
	awaited   entry
	awaitedAt time.Time // when it ended
}

// giveWay notes that a run has just ended for which someone was waiting.
func (c *courtesy) giveWay(ended entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.awaited, c.awaitedAt = ended, time.Now()
}

// isGivingWay reports whether the one that waited for a run has yet to start.
func (c *courtesy) isGivingWay(last entry) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.awaited.is(last) && time.Since(c.awaitedAt) < giveWayFor
}
