// Package wait waits for a file lock: in the kernel where that can be
// cancelled, else for an event or by polling, and in memory behind a goroutine that is
// already waiting for the same thing.
package wait

import (
	"context"
	"sync"

	"github.com/joblock/joblock/internal/sys"
)

// Key is what a goroutine waits for.
type Key struct {
	sys.ID
	sys.Kind
	Places int // under AtMost
}

type queue struct {
	key     Key
	front   chan struct{} // full while someone is at the front; senders go in order
	members int           // guarded by queuesMu
}

var (
	queuesMu sync.Mutex
	queues   = map[Key]*queue{}
)

// Place is a goroutine's place among those that wait for one Key. Only the one
// at the front spends a thread and descriptors. The zero value is in no queue.
type Place struct {
	queue   *queue
	atFront bool
}

// Join moves p to key's queue, unless it is there already, and reports whether
// it is at the front.
func (p *Place) Join(key Key) bool {
	if inBubble() {
		return true
	}
	if p.queue != nil && p.queue.key == key {
		return p.atFront
	}
	p.Leave()

	queuesMu.Lock()
	defer queuesMu.Unlock()
	if p.queue = queues[key]; p.queue == nil {
		p.queue = &queue{key: key, front: make(chan struct{}, 1)}
		p.queue.front <- struct{}{}
		p.atFront = true
		queues[key] = p.queue
	}
	p.queue.members++
	return p.atFront
}

// Advance waits until p, which Join left behind others, is at the front.
func (p *Place) Advance(ctx context.Context) error {
	select {
	case p.queue.front <- struct{}{}:
		p.atFront = true
	case <-ctx.Done():
	}
	return ctx.Err()
}

// Leave gives up p's place, if it has one.
func (p *Place) Leave() {
	if p.queue == nil {
		return
	}
	if p.atFront {
		<-p.queue.front
	}
	queuesMu.Lock()
	if p.queue.members--; p.queue.members == 0 {
		delete(queues, p.queue.key)
	}
	queuesMu.Unlock()
	*p = Place{}
}
