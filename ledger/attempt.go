package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/outage"
	"github.com/joblock/joblock/internal/wait"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/ledger/driver"
)

// attempt is one call of Acquire. It tries to start the job, and waits between tries for
// whatever was in the way. One try, in start.go, reads the job's record into a view, asks
// the start rule in rule.go and slot.go, and saves a change that adds the run.
type attempt struct {
	*locker
	wait    time.Duration
	began   time.Time
	watcher watcher
	claim   claim

	guess   *view       // what the next try may go by instead of reading the record; may be nil
	view    *view       // the job as last seen; nil before that
	slot    time.Time   // the slot that the last try was for
	heard   time.Time   // since when the server has answered every try; zero after an outage
	noticed time.Time   // when the silent run that this attempt has waited for was first noticed; see hearOut
	visited time.Time   // when this host was last added to the tally
	sent    []sentStart // starts that the back end may have stored although no answer said so
}

// errNotReady means that the rules allow a start, but that its claim has something to do
// first: take the lock file, or let a waiter on another host go ahead.
var errNotReady = errors.New("the start is not ready")

func newAttempt(l *locker, wait time.Duration) *attempt {
	return &attempt{locker: l, wait: wait, began: time.Now(), watcher: watcher{store: l.store}}
}

// left is how much longer the caller is willing to wait.
func (a *attempt) left() time.Duration { return a.wait - time.Since(a.began) }

// make returns the run that it has started, or an error that names the store and the job.
func (a *attempt) make(ctx context.Context) (held job.Held, err error) {
	if a.err != nil {
		return nil, fmt.Errorf("%s: %w", a.store.backend, a.err)
	}
	err = a.store.use(ctx, func(ctx context.Context) (err error) {
		held, err = a.acquire(ctx)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: job %.100q: %w", a.store.backend, a.name, err)
	}
	return held, nil
}

func (a *attempt) acquire(ctx context.Context) (held job.Held, err error) {
	a.claim = a.store.liveness.newClaim(ctx, a)
	defer a.claim.close()
	a.guess = a.store.written.take(a.name)
	for {
		err := outage.Persist(ctx, a.left(), func() (err error) {
			if held, err = a.try(ctx); errors.Is(err, ErrUnreachable) {
				a.heard = time.Time{}
			}
			return err
		})
		if err == nil {
			a.store.users.Add(1) // until Release
			return held, nil
		}
		if err = a.outwait(ctx, err); err != nil {
			a.giveUp(ctx, err)
			return nil, err
		}
	}
}

// outwait waits until another try may get past the obstacle. It returns an error,
// usually the obstacle, if the caller does not wait for that.
func (a *attempt) outwait(ctx context.Context, obstacle error) error {
	var (
		soon   notYet
		silent silence
	)
	switch {
	case isConflict(obstacle):
		return ctx.Err()
	case errors.As(obstacle, &soon):
		a.claim.yield()
		err := wait.Sleep(ctx, min(time.Duration(soon), time.Minute)) // in case a clock is set meanwhile
		a.guess = a.view.guess()
		return err
	case errors.As(obstacle, &silent):
		a.noticed = a.view.record.Last.Noticed
		_, err := a.watcher.await(ctx, a.view, time.Duration(silent))
		return err
	case errors.Is(obstacle, errNotReady), errors.Is(obstacle, joblock.ErrBusy):
		return a.claim.await(ctx, obstacle)
	case errors.Is(obstacle, ErrNotExecutor) && a.wait == job.Forever:
		a.claim.yield() // the waiters queued behind this one may have less patience with a gate
		return a.awaitChange(ctx)
	}
	return obstacle
}

// awaitChange waits for the job to change.
func (a *attempt) awaitChange(ctx context.Context) error {
	// A host can be assigned a job only while it is in the tally.
	if time.Since(a.visited) > time.Hour {
		a.visit(ctx, driver.Visit{})
	}
	signal, err := a.watcher.await(ctx, a.view, a.left())
	a.guess = a.view.after(signal)
	return err
}

// giveUp undoes what an attempt that ended with err may have stored or taken, and notes
// in the job's tally that this host has tried.
func (a *attempt) giveUp(ctx context.Context, err error) {
	a.withdraw(context.WithoutCancel(ctx))
	a.claim.yield()
	switch {
	case errors.Is(err, joblock.ErrBusy):
		a.visit(ctx, driver.Visit{Skipped: true})
	case errors.Is(err, ErrNotExecutor) && a.view.record.Gate == Frozen:
		a.visit(ctx, driver.Visit{Note: encode(refusal{a.view.earliest(), stored(a.slot)})})
	case errors.Is(err, job.ErrSkip), errors.Is(err, ErrUnknownOutcome):
		a.visit(ctx, driver.Visit{})
	}
}

// refusal is the note of a visit to a job that was frozen. It is a stored format.
type refusal struct {
	At   time.Time `json:"refused"`
	Slot time.Time `json:"refused_slot,omitzero"`
}

// visit adds this host to the job's tally. The tally decides no start, so a
// failure is not worth more than the answer that the caller is about to get.
func (a *attempt) visit(ctx context.Context, v driver.Visit) {
	ctx, cancel := context.WithTimeout(ctx, outage.AnswerWithin)
	defer cancel()
	v.Host, v.At = a.store.host, a.view.earliest()
	if a.store.backend.Visit(ctx, a.name, v) == nil {
		a.visited = time.Now()
	}
}
