package ledger

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"time"

	"github.com/joblock/joblock/internal/outage"
	"github.com/joblock/joblock/internal/schedule"
	"github.com/joblock/joblock/internal/tail"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/ledger/driver"
)

const (
	keptRuns   = 1000
	pruneEvery = 500 // runs
)

// sentStart is a start that was sent to the backend. If its answer is lost, the
// run's nonce tells whether it was stored.
type sentStart struct {
	run      entry
	slot     time.Time // in the caller's zone
	before   record    // the job's record without the run, for withdraw
	revision string    // on which it was decided
}

// try starts the job, or returns what is in the way.
func (a *attempt) try(ctx context.Context) (job.Held, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c, err := a.decideOnGuess(ctx)
	if c == nil && err == nil {
		var v *view
		if v, err = a.store.load(ctx, a.name); err == nil {
			c, err = a.decide(ctx, v)
		}
	}
	if err == nil {
		return a.commit(ctx, c)
	} else if c != nil && c.noteworthy {
		c.kind = driver.Other
		v, err := a.store.save(ctx, outage.AnswerWithin, c)
		if err != nil {
			return nil, err
		}
		a.view = v
	}
	return nil, err
}

// decideOnGuess calls decide with the attempt's guess. It returns zeros if there is none
// or if the start is refused, and the caller then reads the record.
func (a *attempt) decideOnGuess(ctx context.Context) (*change, error) {
	guess := a.guess
	if a.guess = nil; guess == nil {
		return nil, nil
	}
	c, err := a.decide(ctx, guess)
	if errors.Is(err, errNotReady) {
		return nil, err
	} else if err != nil {
		return nil, nil
	}
	return c, nil
}

// decide returns the change that starts the job, or what is in the way. Beside a
// refusal by the rule, the change has what the rule found out.
func (a *attempt) decide(ctx context.Context, v *view) (*change, error) {
	a.view = v
	if a.heard.IsZero() {
		a.heard = v.asked
	}
	a.claim.inform(v)
	c := v.change(driver.Start)
	if a.own(v) != nil {
		// A start of this attempt was stored, although its answer was lost or late.
		run := c.record.revive()
		a.claim.cover(v, &run)
		c.put(run)
		return c, nil
	}

	if err := a.mayStart(ctx, c); err != nil {
		return c, err
	} else if err := a.claim.ready(v); err != nil {
		return nil, err
	} else if err := a.start(ctx, c); err != nil {
		return nil, err
	}
	return c, nil
}

// own returns the start that this attempt has sent and that turns out to be the job's last
// run, or nil.
func (a *attempt) own(v *view) *sentStart {
	for i, start := range a.sent {
		if start.run.is(v.record.Last) && v.record.Last.Decision == "" {
			return &a.sent[i]
		}
	}
	return nil
}

// start adds a new run to a change.
func (a *attempt) start(ctx context.Context, c *change) error {
	v := a.view
	if last := c.record.Last; last.mayLive() && a.repeatable {
		last.Decision, last.Decided = Retry, v.earliest() // which keeps the old holder from writing
		c.put(last)
	}
	if c.record.Starts >= keptRuns && c.record.Starts%pruneEvery == 0 {
		if err := a.store.prune(ctx, v, c); err != nil {
			return err
		}
	}
	before := c.record

	run := entry{Run: Run{State: Running, Host: a.store.host, PID: os.Getpid(), Slot: stored(a.slot)}, Nonce: rand.Int64(), Repeatable: a.repeatable, Forced: a.force}
	a.claim.cover(v, &run)
	if _, fixed := a.slots.(schedule.Fixed); !fixed && !a.slot.IsZero() {
		run.Schedule, c.record.ScheduleSlot = c.record.Schedule, stored(a.slot)
	}
	c.add(run)
	a.sent = append(a.sent, sentStart{run: c.record.Last, slot: a.slot, before: before, revision: v.revision})
	c.visit = &driver.Visit{Host: a.store.host, At: v.earliest()}
	return nil
}

// commit saves a change that starts a run.
func (a *attempt) commit(ctx context.Context, c *change) (job.Held, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// Cancelling the call would only leave it in doubt.
	v, err := a.store.save(context.WithoutCancel(ctx), outage.AnswerWithin, c)
	if isConflict(err) && a.own(v) == nil {
		a.sent = nil // all were decided on a revision that is past
	}
	if err != nil {
		return nil, err
	} else if err := ctx.Err(); err != nil {
		return nil, err
	}
	return a.claim.hold(&held{store: a.store, name: a.name, view: v, run: c.record.Last, slot: a.own(v).slot, output: tail.Writer{Limit: longestOutput}})
}

// prune makes a change drop the runs that are no longer kept. Their slots, and
// all before them, count as done from then on.
func (s *Store) prune(ctx context.Context, v *view, c *change) error {
	documents, err := s.runDocuments(ctx, v.name, allRuns)
	if err != nil {
		return err
	}
	runs, err := s.decodeRuns(v.name, documents[min(len(documents), keptRuns):])
	if err != nil {
		return err
	}
	for _, run := range runs {
		if run.Slot.After(v.now) || c.record.isOpen(run) {
			continue // or its slot would count as done, though it is yet to come or undecided
		}
		c.drop = append(c.drop, run.Token)
		c.record.PrunedThrough = later(c.record.PrunedThrough, run.Slot)
	}
	return nil
}
