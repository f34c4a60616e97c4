package filelock

import (
	"context"

	"github.com/joblock/joblock/internal/guard"
	"github.com/joblock/joblock/internal/lockpath"
	"github.com/joblock/joblock/internal/sys"
	"github.com/joblock/joblock/internal/wait"
)

// awaited is what a goroutine waits for.
type awaited struct {
	sys.ID
	sys.Kind
	atMost int
}

var queues wait.Queues[awaited]

// A waiter is a taker that has found the lock busy.
type waiter struct {
	*taker
	notice guard.Guard         // under Priority, the mark that tells shared takers to stay out
	turn   *wait.Turn[awaited] // among this process's goroutines that wait for the same
	watch  wait.Watch
}

// wait sleeps and tries again for as long as the lock is busy. The argument busy is why
// the last try failed. If ctx ends first, wait returns the latest such reason.
func (t *taker) wait(ctx context.Context, busy error) error {
	if t.HasMaxWaiters {
		place, err := t.joinWaiters()
		if err != nil {
			return err
		}
		defer place.close()
	}
	w := waiter{taker: t}
	defer w.leave()
	for {
		var err error
		if t.Priority {
			err = t.claim.announce(&w.notice)
		}
		if err == nil {
			err = w.sleep(ctx, busy)
		}
		if ctx.Err() != nil {
			return busy
		} else if err != nil {
			return err
		}

		switch err := t.try(); {
		case contended(err):
			busy = err
		case err != errMoved:
			return err
		}
	}
}

func (w *waiter) leave() {
	w.watch.Stop()
	w.turn.Leave()
	_ = w.notice.Unmark() // closing it is enough if this fails
	w.notice.Close()
}

// joinWaiters takes one of the places that MaxWaiters allows.
func (t *taker) joinWaiters() (place *claim, err error) {
	waiters := newPlaces(t.Request, waiterPlaces, t.MaxWaiters)
	defer waiters.close()
	err = briefly(func() (err error) {
		place, err = waiters.try()
		return err
	})
	if contended(err) {
		err = errQueueFull
	}
	return place, err
}

// isFirst joins the goroutines that wait for the same open file, unless w is among
// them, and reports whether it is at their front.
func (w *waiter) isFirst() bool {
	if w.claim.state == closed || wait.InBubble() {
		return true
	}
	if key := (awaited{w.claim.file.ID, w.claim.kind, w.AtMost}); !w.turn.In(key) {
		w.turn.Leave()
		w.turn = queues.Join(key)
	}
	return w.turn.AtFront()
}

// sleep returns when what made the lock busy may have gone.
func (w *waiter) sleep(ctx context.Context, busy error) error {
	c := w.claim
	if !w.isFirst() {
		// Stand behind the other goroutine with nothing open.
		w.watch.Stop()
		w.places.close()
		_ = c.close()
		return w.turn.Await(ctx)
	}

	// A directory cannot be write-locked, so a mark gives the kernel nothing to
	// wait for. But whoever has the mark closes that directory when it lets go.
	var interest wait.Interest
	switch {
	case c.state == closed:
	case busy == sys.ErrHeld:
		return c.sleep(ctx, &w.watch)
	case c.file.Remote: // other machines cause no events
	case busy == errPlacesTaken || busy == errPlacesMarked:
		return w.places.sleep(ctx, &w.watch)
	case busy == guard.ErrWriterWaits:
		path, _ := c.ownName()
		interest = wait.DirectoryClosed(lockpath.Parent(path))
	case busy == guard.ErrNameMarked:
		interest = wait.DirectoryClosed(lockpath.Parent(c.path))
	case busy == guard.ErrPathMarked:
		interest = wait.DirectoryClosed("/")
	}
	_, err := w.watch.Sleep(ctx, interest)
	return err
}

// sleep waits once for the lock on the open file, and may come back with it.
func (c *claim) sleep(ctx context.Context, watch *wait.Watch) error {
	granted, err := watch.ForLock(ctx, &c.file, c.kind, func() {
		if c.request.guarded() {
			c.marks.Prepare(c.path, c.kind) // so that the hand-off need not open anything
		}
	})
	if granted {
		c.state = locked
	}
	return err
}
