package pglock

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/joblock/joblock/ledger"
)

// largestBatch keeps a transaction short, and its row locks with it.
const largestBatch = 250

// batcher sends the requests that gather while one batch is under way as the next
// batch. So thousands of jobs can share a connection, a round trip and a commit,
// and a request that comes alone is sent at once.
type batcher[Request, Answer any] struct {
	send func(context.Context, []Request) ([]Answer, error) // one answer for each

	mu      sync.Mutex
	queue   []*call[Request, Answer] // guarded by mu
	sending bool                     // guarded by mu; a batch is under way
}

type call[Request, Answer any] struct {
	ctx     context.Context
	request Request

	done   chan struct{} // closed once the fields below are set
	answer Answer
	err    error
}

// do returns the answer to one request. If ctx ends first, the request may still
// take effect.
func (b *batcher[Request, Answer]) do(ctx context.Context, request Request) (answer Answer, err error) {
	b.mu.Lock()
	if !b.sending {
		b.sending = true
		b.mu.Unlock()
		defer b.sendNext()
		answers, err := b.send(ctx, []Request{request})
		if err != nil {
			return answer, err
		}
		return answers[0], nil
	}
	c := &call[Request, Answer]{ctx: ctx, request: request, done: make(chan struct{})}
	b.queue = append(b.queue, c)
	b.mu.Unlock()
	select {
	case <-c.done:
		return c.answer, c.err
	case <-ctx.Done():
		return answer, ctx.Err()
	}
}

// sendNext starts on the next batch, if there is one. It leaves out the calls that
// were given up.
func (b *batcher[Request, Answer]) sendNext() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queue = slices.DeleteFunc(b.queue, func(c *call[Request, Answer]) bool { return c.ctx.Err() != nil })
	n := min(len(b.queue), largestBatch)
	calls := b.queue[:n]
	if b.queue, b.sending = b.queue[n:], n > 0; b.sending {
		go func() {
			b.answer(calls)
			b.sendNext()
		}()
	}
}

// answer sends a batch, and gives it until the last of its callers' deadlines.
func (b *batcher[Request, Answer]) answer(calls []*call[Request, Answer]) {
	var latest time.Time
	requests := make([]Request, len(calls))
	for i, c := range calls {
		deadline, ok := c.ctx.Deadline()
		if !ok {
			deadline = time.Now().Add(answerWithin)
		}
		if requests[i] = c.request; deadline.After(latest) {
			latest = deadline
		}
	}
	ctx, cancel := context.WithDeadline(context.Background(), latest)
	defer cancel()

	answers, err := b.send(ctx, requests)
	for i, c := range calls {
		switch {
		case err == nil:
			c.answer = answers[i]
		case len(calls) > 1 && !errors.Is(err, ledger.ErrUnreachable):
			// One request may be at fault, such as a name that the database's encoding lacks.
			b.answer(calls[i : i+1])
			continue
		}
		c.err = err
		close(c.done)
	}
}
