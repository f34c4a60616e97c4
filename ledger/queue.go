package ledger

import (
	"context"
	"errors"
	"sync"
	"time"
)

// queues lines up the goroutines of one store that wait for the same job. Only
// the first of them watches the backend, so that the end of a run costs the
// server one look for each host, however many wait there. The zero value is ready.
type queues struct {
	mu     sync.Mutex
	byName map[string]*queue

	awaited   Entry     // the last run of this store whose end woke a waiter
	awaitedAt time.Time // when it ended
}

type queue struct {
	front   chan struct{} // full while someone is first; a channel serves senders in order
	members int           // guarded by queues.mu
}

// join waits to be first among those that wait for a job, and returns the function
// that lets the next one be. It returns nil if d passes or ctx ends before that.
func (q *queues) join(ctx context.Context, name string, d time.Duration) (leave func()) {
	line := q.count(name, +1)
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case line.front <- struct{}{}:
		return func() {
			<-line.front
			q.count(name, -1)
		}
	case <-timer.C:
	case <-ctx.Done():
	}
	q.count(name, -1)
	return nil
}

// count changes the number of members of a job's queue, which exists while it has any.
func (q *queues) count(name string, change int) *queue {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.byName == nil {
		q.byName = map[string]*queue{}
	}
	line := q.byName[name]
	if line == nil {
		line = &queue{front: make(chan struct{}, 1)}
		q.byName[name] = line
	}
	if line.members += change; line.members == 0 {
		delete(q.byName, name)
	}
	return line
}

// exists reports whether anyone waits for a job.
func (q *queues) exists(name string) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.byName[name] != nil
}

// giveWayFor is how long another host has to start after it was woken. Without
// that head start it would lose every time to a host that comes straight back.
const giveWayFor = 50 * time.Millisecond

var errGivingWay = errors.New("a waiter on another host goes first")

// giveWay notes that a run has just ended for which someone was waiting.
func (q *queues) giveWay(ended Entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.awaited, q.awaitedAt = ended, time.Now()
}

// isGivingWay reports whether the one that waited for a run has yet to start.
func (q *queues) isGivingWay(last Entry) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.awaited.is(last) && time.Since(q.awaitedAt) < giveWayFor
}
