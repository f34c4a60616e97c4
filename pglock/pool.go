package pglock

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// idleFor is how long an unused connection stays open.
	idleFor = 10 * time.Second
	// idleIfCrowded is enough for the next request of a start to find it.
	idleIfCrowded = 50 * time.Millisecond
)

// pool lends up to a fixed number of connections. Unlike a pgxpool.Pool it
// connects within the borrower's deadline, and a connection that went silent
// gives up its place at once, so a renewal can move to a promoted standby in
// time.
type pool struct {
	config    *pgxpool.Config
	namespace namespace
	lent      chan struct{} // holds a value for each borrower

	// This pool takes an idle connection of donor before it makes one, and one of reserve
	// only if it cannot make one. Either may be nil.
	donor, reserve *pool

	mu     sync.Mutex
	idle   []*conn // guarded by mu; the last one was used last
	closed bool    // guarded by mu
}

func newPool(config *pgxpool.Config, size int) *pool {
	return &pool{config: config, namespace: defaultNamespace, lent: make(chan struct{}, size)}
}

// use lends fn a connection, which is closed if fn fails. It marks the errors of
// an outage for the ledger.
func (p *pool) use(ctx context.Context, fn func(*conn) error) (err error) {
	defer func() { err = markOutage(err) }()
	select {
	case p.lent <- struct{}{}:
		defer func() { <-p.lent }()
	case <-ctx.Done():
		return ctx.Err()
	}
	c, err := p.get(ctx)
	if err != nil {
		return err
	}
	if err := fn(c); err != nil {
		c.close()
		p.closeIdle() // what broke one has most likely broken the others
		p.donor.closeIdle()
		return err
	}
	p.put(c)
	return nil
}

// get returns an idle connection or a new one.
func (p *pool) get(ctx context.Context) (*conn, error) {
	for _, from := range []*pool{p, p.donor} {
		if c := from.take(); c != nil {
			return c, nil
		}
	}
	c, err := connect(ctx, p.config)
	if err == nil {
		c.namespace = p.namespace
	} else if ctx.Err() == nil {
		if c = p.reserve.take(); c != nil {
			return c, nil
		}
	}
	return c, err
}

// take returns an idle connection, or nil. p may be nil.
func (p *pool) take() *conn {
	if p == nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	c := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	c.idle.Stop()
	return c
}

func (p *pool) put(c *conn) {
	stay := idleFor
	if c.crowded {
		stay = idleIfCrowded
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		c.close()
		return
	}
	p.idle = append(p.idle, c)
	c.idle = time.AfterFunc(stay, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if i := slices.Index(p.idle, c); i >= 0 {
			p.idle = slices.Delete(p.idle, i, i+1)
			c.close()
		}
	})
}

func (p *pool) closeIdle() {
	for c := p.take(); c != nil; c = p.take() {
		c.close()
	}
}

// close closes the idle connections, and the others as they come back.
func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.closeIdle()
}
