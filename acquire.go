package joblock

import (
	"context"
	"errors"
	"time"

	"github.com/joblock/joblock/internal/guard"
	"github.com/joblock/joblock/internal/lockpath"
	"github.com/joblock/joblock/internal/sys"
	"github.com/joblock/joblock/internal/wait"
)

const (
	// markRetries is how often a try goes back after meeting a mark. The mark may
	// be that of a rival that is backing off too, or of a dying process.
	markRetries = 3
	// leaseRetries gives a file server about a fifth of a second to give up its
	// lease, which is no lock and should not cause a skip.
	leaseRetries = 14
)

// A taker is one call on its way to a lock. It repeats the steps in claim.go
// until they succeed or its patience ends.
type taker struct {
	*request
	claim  *claim
	handle *Handle // that lent the claim, if any
}

func newTaker(r *request) taker { return taker{request: r, claim: newClaim(r)} }

// tryLock takes the lock if it is free.
func (t taker) tryLock() (*Lock, error) {
	if err := t.tryBriefly(); err != nil {
		t.giveUp()
		return nil, t.failure(err)
	}
	return t.lock(), nil
}

// lockContext takes the lock, waiting if it must.
func (t taker) lockContext(ctx context.Context) (*Lock, error) {
	if ctx == nil {
		t.giveUp()
		return nil, pathError("lock", t.path, errors.New("the context is nil"))
	}
	if err := ctx.Err(); err != nil {
		t.giveUp()
		return nil, err
	}
	if t.HasTimeout && t.Timeout <= 0 {
		lock, err := t.tryLock()
		return lock, expired(err, 0)
	}
	err := t.claim.try()
	if err == nil {
		return t.lock(), nil
	} else if !contended(err) {
		t.giveUp()
		return nil, t.failure(err)
	}

	start := time.Now()
	if t.HasTimeout {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, t.Timeout)
		defer cancel()
	}
	if err = t.wait(ctx, err); err == nil {
		return t.lock(), nil
	}
	t.giveUp()
	if contended(err) && ctx.Err() == context.Canceled {
		return nil, context.Canceled
	}
	return nil, expired(t.failure(err), time.Since(start))
}

// tryBriefly makes attempts that do not wait for a holder.
func (t taker) tryBriefly() error {
	var backoff wait.Backoff
	for retries := 0; ; retries++ {
		err := t.claim.try()
		passing := (guard.Marked(err) && retries < markRetries) || (err == sys.ErrLeased && retries < leaseRetries)
		if !passing {
			return err
		}
		_ = backoff.Sleep(context.Background())
	}
}

// wait sleeps and tries again for as long as the lock is busy. Its argument and,
// if ctx ends first, its result are the contention that it met last.
func (t taker) wait(ctx context.Context, busy error) error {
	var place wait.Place
	defer place.Leave()
	var watch wait.Watch
	defer watch.Stop()
	for {
		var err error
		if t.claim.state != closed && !place.Join(wait.Key{ID: t.claim.file.ID, Kind: t.Kind}) {
			// Another goroutine waits for the same lock: stand behind it, with nothing open.
			watch.Stop()
			_ = t.claim.close()
			err = place.Advance(ctx)
		} else {
			err = t.sleep(ctx, &watch, busy)
		}
		if ctx.Err() != nil {
			return busy
		} else if err != nil {
			return err
		}

		switch err := t.claim.try(); {
		case contended(err):
			busy = err
		case err != errMoved:
			return err
		}
	}
}

// sleep returns when what was in the way may have gone.
func (t taker) sleep(ctx context.Context, watch *wait.Watch, busy error) error {
	// A directory cannot be write-locked, so a mark gives the kernel nothing to
	// wait for. But its holder closes that directory when it lets go.
	var interest wait.Interest
	switch {
	case t.claim.state == closed:
	case busy == sys.ErrHeld:
		return t.claim.sleep(ctx, watch)
	case busy == guard.ErrNameMarked:
		interest = wait.DirectoryClosed(lockpath.Parent(t.path))
	case busy == guard.ErrPathMarked:
		interest = wait.DirectoryClosed("/")
	}
	_, err := watch.Sleep(ctx, interest)
	return err
}

// sleep waits in the kernel until the open file is locked, or if no thread can be
// had, until someone closes that file.
func (c *claim) sleep(ctx context.Context, watch *wait.Watch) error {
	thread, ok := wait.NewThread(ctx, &c.file)
	if !ok {
		_, err := watch.Sleep(ctx, wait.FileClosed(&c.file))
		return err
	}
	watch.Stop()
	if c.request.guarded() {
		c.marks.Prepare(c.path, c.kind) // so that the hand-off need not open anything
	}
	// The grant can race with the end of ctx, so an error needs an unlock too.
	c.state = locked
	return thread.Lock(ctx, &c.file, c.kind)
}

// lock hands what t has taken to the caller.
func (t taker) lock() *Lock { return &Lock{request: t.request, claim: t.claim, handle: t.handle} }

// giveUp leaves nothing locked, and nothing open that a Handle does not keep.
func (t taker) giveUp() { _ = t.handle.putBack(t.claim) }
