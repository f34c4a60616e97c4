package ledger

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/outage"
	"github.com/joblock/joblock/internal/wait"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/ledger/driver"
)

// leases is the liveness of a store on a server. A run is live until the time that
// its record gives, and its holder keeps putting that off.
type leases struct {
	length time.Duration

	// waiting lines up the goroutines that wait for a job, by its name, so that the
	// end of a run costs the server one look for each host, however many wait there.
	waiting  wait.Queues[string]
	courtesy courtesy
}

// probe has nothing to add: the record says when a lease ends.
func (*leases) probe(context.Context, *view) error { return nil }

type leaseClaim struct {
	*leases
	attempt *attempt
	turn    *wait.Turn[string] // not nil while it is first among the store's waiters for the job
	waited  bool               // it has met a live run, so it does not give way to other waiters
}

func (l *leases) newClaim(ctx context.Context, a *attempt) claim {
	c := &leaseClaim{leases: l, attempt: a}
	if a.wait > 0 && l.waiting.Has(a.name) {
		c.waited = true
		c.joinQueue(ctx)
	}
	return c
}

// joinQueue waits to be first among the store's waiters for the job, for as long as
// the caller is willing to.
func (c *leaseClaim) joinQueue(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, c.attempt.left())
	defer cancel()
	if c.turn = c.waiting.Join(c.attempt.name); c.turn.Await(ctx) != nil {
		c.yield()
	}
}

func (*leaseClaim) inform(*view) {}

func (c *leaseClaim) ready(v *view) error {
	if c.attempt.left() > 0 && !c.waited && c.courtesy.isGivingWay(v.record.Last) {
		return errNotReady
	}
	return nil
}

func (c *leaseClaim) await(ctx context.Context, obstacle error) error {
	var busy *job.BusyError
	if !errors.As(obstacle, &busy) {
		return wait.Sleep(ctx, giveWayFor/20)
	}
	c.waited = true
	switch a := c.attempt; {
	case a.left() > 0 && c.turn == nil:
		c.joinQueue(ctx)
		return ctx.Err()
	case a.left() > 0:
		return a.awaitChange(ctx)
	case a.wait > 0:
		busy.Err = &alias{fmt.Sprintf("%v after a wait of %v", joblock.ErrBusy, a.wait), context.DeadlineExceeded}
	}
	return obstacle
}

func (l *leases) cover(v *view, run *entry) {
	run.Lease, run.Expires = l.length, stored(v.latest().Add(l.length))
}

// began returns the time by our own clock at which run's lease began, given the view
// that cover counted it from.
func (l *leases) began(v *view, run entry) time.Time {
	return v.asked.Add(run.Expires.Add(-l.length).Sub(v.now))
}

func (c *leaseClaim) hold(run *held) (job.Held, error) {
	h := &leasedRun{held: run, leases: c.leases, renewed: c.began(c.attempt.view, run.run)}
	if took := time.Since(h.renewed); took > c.length/3 {
		return nil, &alias{fmt.Sprintf("the start took %v, too much of a lease of %v", took.Round(time.Millisecond), c.length), ErrUnreachable}
	}
	return h, nil
}

func (c *leaseClaim) yield() {
	c.turn.Leave()
	c.turn = nil
}

func (c *leaseClaim) close() { c.yield() }

var (
	errExpired = errors.New("the lease expired")
	errHeldUp  = errors.New("this process was held up")
)

// leasedRun is a run that has started on a server.
type leasedRun struct {
	*held
	*leases
	renewed time.Time // by our clock, when the lease that the server has confirmed began

	stopSpeaking func() // nil unless the lock has been lost
}

// Keep renews the lease. After a loss the job is cancelled but may be slow to stop, so a
// goroutine goes on renewing if it can, and others do not start beside the job.
func (h *leasedRun) Keep(ctx context.Context) error {
	err := h.keep(ctx)
	if err != nil && !errors.Is(err, errOvertaken) {
		ctx, cancel := context.WithCancel(ctx)
		var speaking sync.WaitGroup
		speaking.Go(func() { h.speak(ctx) })
		h.stopSpeaking = func() {
			cancel()
			speaking.Wait()
		}
	}
	return err
}

// speak renews the lease however late, until ctx ends or the job has gone on.
func (h *leasedRun) speak(ctx context.Context) {
	sixth := h.length / 6
	for pause := time.Duration(0); wait.Sleep(ctx, pause) == nil; {
		switch err := h.renew(ctx, min(sixth, outage.AnswerWithin)); {
		case errors.Is(err, errOvertaken):
			return
		case err == nil:
			pause = sixth
		default:
			pause = min(sixth/5, outage.LongestPause/2)
		}
	}
}

// keep renews the lease after each sixth of it. When half has passed without an
// answer it gives up, and leaves the job until five sixths to stop.
func (h *leasedRun) keep(ctx context.Context) error {
	sixth := h.length / 6
	trouble := errHeldUp
	for pause := sixth - time.Since(h.renewed); wait.Sleep(ctx, pause) == nil; {
		left := 3*sixth - time.Since(h.renewed)
		if left <= 0 {
			return &job.LostError{Deadline: h.renewed.Add(5 * sixth), Err: fmt.Errorf("the lease could not be renewed: %w", trouble)}
		}
		// The end of the job does not cancel the call: that would cost a connection.
		switch trouble = h.renew(context.WithoutCancel(ctx), min(left, sixth, outage.AnswerWithin)); {
		case errors.Is(trouble, errExpired), errors.Is(trouble, errOvertaken):
			return &job.LostError{Deadline: time.Now(), Err: trouble}
		case isConflict(trouble):
			pause = 0
		case trouble != nil:
			pause = min(sixth/5, outage.LongestPause, 3*sixth-time.Since(h.renewed))
		default:
			pause, trouble = sixth-time.Since(h.renewed), errHeldUp
		}
	}
	return nil
}

// renew makes one try to extend the lease.
func (h *leasedRun) renew(ctx context.Context, within time.Duration) error {
	decidedOn := h.view
	c := decidedOn.change(driver.Renewal)
	if c.record.Last.State != Running {
		c.kind = driver.Other // unlike a renewal, this also rewrites the run in the history, and wakes waiters
	}
	run := c.record.revive()
	h.cover(decidedOn, &run)
	c.put(run)
	v, err := h.store.save(ctx, within, c)
	if v == nil {
		return err
	}
	h.view = v
	switch last := v.record.Last; {
	case !last.is(h.run) || last.Decision != "":
		return errOvertaken
	case last.State != Running:
		return errExpired
	case err == nil:
		h.renewed = h.began(decidedOn, last)
	}
	return err
}

func (h *leasedRun) Release(outcome job.Outcome) error {
	if h.stopSpeaking != nil {
		h.stopSpeaking()
	}
	run, err := h.release(ending{
		outcome: outcome, at: h.view.earliest(),
		patience: h.length - time.Since(h.renewed), answerWithin: min(max(h.length/3, time.Second), outage.AnswerWithin),
	})
	if err != nil || run.Token == 0 {
		return err
	}
	if h.view.watched {
		h.courtesy.giveWay(run)
	}
	if !run.Ended.Before(run.Expires) {
		return &job.LostError{Err: fmt.Errorf("%w before run %d ended", errExpired, run.Token)}
	}
	return nil
}
