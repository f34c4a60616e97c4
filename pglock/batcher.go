package pglock

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/joblock/joblock/ledger/driver"
)

// largestBatch keeps a transaction short, and its row locks with it.
const largestBatch = 250

// batcher sends the statements that gather while one transaction is under way as the
// next. So thousands of jobs can share a connection, a round trip and a commit, and
// a statement that comes alone is sent at once.
type batcher struct {
	pool *pool

	mu      sync.Mutex
	queue   []*call // guarded by mu
	sending bool    // guarded by mu; a batch is under way
}

// A call is a statement about one job, which returns one row. Its first argument is
// the job's name.
type call struct {
	job, sql string
	args     []any
	results  []any // to scan the row into; not to be read after an error

	ctx  context.Context
	done chan error
}

// do makes a call. If ctx ends first, the statement may still take effect.
func (b *batcher) do(ctx context.Context, c *call) error {
	b.mu.Lock()
	if !b.sending {
		b.sending = true
		b.mu.Unlock()
		defer b.sendNext()
		return b.send(ctx, c)
	}
	c.ctx, c.done = ctx, make(chan error, 1)
	b.queue = append(b.queue, c)
	b.mu.Unlock()
	select {
	case err := <-c.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// send makes calls in one transaction. They go in the order of their jobs, so that two
// batches lock rows in the same order and cannot deadlock.
func (b *batcher) send(ctx context.Context, calls ...*call) error {
	slices.SortStableFunc(calls, func(a, b *call) int { return cmp.Compare(a.job, b.job) })
	t := new(transaction)
	for _, c := range calls {
		t.Queue(c.sql, append([]any{c.job}, c.args...)...).QueryRow(func(row pgx.Row) error { return row.Scan(c.results...) })
	}
	return b.pool.commit(ctx, t)
}

// sendNext starts on the next batch, if there is one. It leaves out the calls that
// were given up.
func (b *batcher) sendNext() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queue = slices.DeleteFunc(b.queue, func(c *call) bool { return c.ctx.Err() != nil })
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
func (b *batcher) answer(calls []*call) {
	var latest time.Time
	for _, c := range calls {
		deadline, ok := c.ctx.Deadline()
		if !ok {
			deadline = time.Now().Add(answerWithin)
		}
		if deadline.After(latest) {
			latest = deadline
		}
	}
	ctx, cancel := context.WithDeadline(context.Background(), latest)
	defer cancel()

	err := b.send(ctx, calls...)
	for i, c := range calls {
		if err != nil && len(calls) > 1 && !errors.Is(err, driver.ErrUnreachable) {
			b.answer(calls[i : i+1]) // one may be at fault, such as a name that the database's encoding lacks
		} else {
			c.done <- err
		}
	}
}
