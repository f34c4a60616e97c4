package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Decision is what a person says of a job that cannot go on by itself.
type Decision string

// The decisions. Done and Retry are about a run that ended badly.
const (
	Done       Decision = "done"       // the run's slot is used up
	Retry      Decision = "retry"      // the run's slot may be run again
	Rezone     Decision = "rezone"     // the next start may read the job's schedule in another time zone
	Unschedule Decision = "unschedule" // the job no longer has a schedule, until a start brings one
)

// Resolve records a decision on the latest run that needs one: it has an unknown
// outcome or has failed, and is the last of its slot. Make sure first that its process
// is gone. Runs that were made while the clock was ahead come before all others, and
// share one decision.
//
// Like the steps of a handover it returns [ErrNoJob] for a job that no host has
// tried yet, and is recorded with who took it and when.
func (s *Store) Resolve(ctx context.Context, name string, d Decision) error {
	return s.useJob(ctx, "resolve", name, func(ctx context.Context, name string) error {
		switch d {
		case Done, Retry:
			return s.resolve(ctx, name, d, latestToResolve)
		case Rezone, Unschedule:
			return s.step(ctx, name, "resolve", 0, func(_ *view, c *change) error {
				r := &c.record
				r.Schedule, r.Zone, r.ScheduleSince, r.ScheduleSlot, c.step.Detail = "", "", time.Time{}, time.Time{}, string(d)
				return nil
			})
		}
		return fmt.Errorf("the decision must be %q, %q, %q or %q", Done, Retry, Rezone, Unschedule)
	})
}

// ResolveSlot is [Store.Resolve] for the last run of one slot, whatever has run
// since. It can change an earlier decision. With [Done], it also settles a slot of the
// job's schedule that was missed.
func (s *Store) ResolveSlot(ctx context.Context, name string, slot time.Time, d Decision) error {
	return s.useJob(ctx, "resolve", name, func(ctx context.Context, name string) error {
		if d != Done && d != Retry {
			return fmt.Errorf("the decision on a slot must be %q or %q", Done, Retry)
		} else if slot.IsZero() {
			return errors.New("the slot is the zero time")
		}
		return s.resolve(ctx, name, d, func(c *change, runs []entry, d Decision) (entry, error) {
			return slotToResolve(c, runs, d, stored(slot))
		})
	})
}

// A chooser returns the run that a decision is about, which is zero if it is only
// about the runs from when the clock was ahead.
type chooser func(c *change, runs []entry, d Decision) (entry, error)

func (s *Store) resolve(ctx context.Context, name string, d Decision, choose chooser) error {
	var sent time.Time // the time of the last step that may have been stored
	return s.step(ctx, name, "resolve", 0, func(v *view, c *change) error {
		runs, err := s.runs(ctx, v, allRuns)
		if err != nil {
			return err
		}
		r := &c.record
		if !sent.IsZero() && (r.Ahead.Decided.Equal(sent) || slices.ContainsFunc(runs, func(e entry) bool { return e.Decided.Equal(sent) && e.Decision == d })) {
			return errTaken
		}
		run, err := choose(c, runs, d)
		if err != nil {
			return err
		}
		sent = c.step.At
		if r.Ahead.undecided() && (run.Token == 0 || r.Ahead.covers(run)) {
			r.decideAhead(runs, d, sent)
			c.step.Detail = fmt.Sprintf("the runs dated after %s: %s", formatSlot(r.Ahead.Since), d)
		}
		if run.Token != 0 && run.State != OK {
			run.Decision, run.Decided = d, sent
			if c.put(run); d == Done {
				r.clearFailures(run)
			}
			c.step.Detail = fmt.Sprintf("run %d: %s", run.Token, d)
		}
		return nil
	})
}

// decideAhead records the one decision on all the runs from when the clock was ahead.
func (r *record) decideAhead(runs []entry, d Decision, now time.Time) {
	r.Ahead.Decision, r.Ahead.Decided, r.LatestSlot = d, now, r.PrunedThrough
	for _, run := range runs {
		if !r.Ahead.voids(run) {
			r.LatestSlot = later(r.LatestSlot, run.Slot)
		}
	}
}

// latestToResolve is the chooser of [Store.Resolve].
func latestToResolve(c *change, runs []entry, d Decision) (entry, error) {
	r := &c.record
	if r.Ahead.undecided() {
		return entry{}, nil
	}
	seen := map[int64]bool{} // the slots of later runs
	for _, run := range runs {
		isLast, counts := run.is(r.Last), !run.Slot.IsZero() && !seen[run.Slot.UnixMicro()]
		seen[run.Slot.UnixMicro()] = true
		switch {
		case run.undecided() && (counts || isLast || r.isOpen(run)):
			return run, nil
		case r.Last.State == Running: // the person may mean the live run, so do not settle an older failure
		case run.State == Failed && run.Decision == "" && (counts || (isLast && d == Done)):
			return run, nil
		}
	}
	switch last := r.Last; {
	case last.State == Running:
		return entry{}, last.busy(c.on.now)
	case last.Decision != "":
		return entry{}, fmt.Errorf("nothing to resolve: run %d was decided as %q", last.Token, last.Decision)
	}
	return entry{}, errors.New("nothing to resolve: no slot has failed or has an unknown outcome")
}

// slotToResolve chooses for [Store.ResolveSlot]. For a slot that was missed, it adds a run
// to carry the decision.
func slotToResolve(c *change, runs []entry, d Decision, slot time.Time) (entry, error) {
	r := &c.record
	i := slices.IndexFunc(runs, func(e entry) bool { return e.Slot.Equal(slot) && (!r.Ahead.voids(e) || r.isOpen(e)) })
	switch {
	case i < 0 && (d != Done || !c.on.isPastSlot(slot)):
		return entry{}, fmt.Errorf("nothing to resolve: no run on record has the slot %s", formatSlot(slot))
	case i < 0 && r.Last.State == Running: // a live run has to stay the last
		return entry{}, r.Last.busy(c.on.now)
	case i < 0 && r.Last.mayLive():
		return entry{}, r.Last.unknownOutcome()
	case i < 0:
		c.add(standIn(slot))
		return r.Last, nil
	case runs[i].State == Running:
		return entry{}, runs[i].busy(c.on.now)
	case runs[i].State == OK && (!r.Ahead.undecided() || !r.Ahead.covers(runs[i])):
		return entry{}, fmt.Errorf("nothing to resolve: run %d has succeeded, and only a forced run repeats its slot", runs[i].Token)
	}
	return runs[i], nil
}

// isPastSlot reports whether the job's schedule names t, and t has come.
func (v *view) isPastSlot(t time.Time) bool {
	s, err := v.record.schedule()
	return err == nil && s.Latest(t).Equal(t) && !t.After(v.now)
}
