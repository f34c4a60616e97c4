package ledger

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/joblock/joblock/internal/schedule"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/ledger/driver"
)

// mayRunSlot is the part of the start rule that is about the attempt's slot. A host whose
// clock is ahead may have started that slot as much as earliness before its time, which
// matters for whether the server can have forgotten the run.
func (a *attempt) mayRunSlot(ctx context.Context, c *change, earliness time.Duration) error {
	v := c.on
	if a.slot.IsZero() || a.force {
		return a.hasCome(v)
	}
	runs, err := a.runsOfSlot(ctx, v)
	if err != nil {
		return err
	}
	switch {
	case !a.slot.After(c.record.PrunedThrough) && (len(runs) == 0 || (runs[0].Decision != Retry && !c.record.isOpen(runs[0]))):
		return fmt.Errorf("%w, or is older than the runs that are kept: %s", ErrSlotDone, formatSlot(a.slot))
	case len(runs) == 0:
		err = a.isOwed(c)
	default:
		err = a.mayRepeat(c, runs)
	}
	if err != nil {
		return err
	} else if err := a.hasCome(v); err != nil {
		return err
	} else if age := v.now.Sub(a.slot); a.within > 0 && age > a.within {
		return fmt.Errorf("%w: the slot %s was %v ago, and a run must start within %v of it, or be forced",
			ErrNotDue, formatSlot(a.slot), age.Round(time.Second), a.within)
	} else if err := a.pace(v, runs); err != nil {
		return err
	}
	return a.doubt(c, runs, earliness)
}

// hasCome refuses a slot that is too far ahead to wait for. Nothing will run it later,
// so that needs attention.
func (a *attempt) hasCome(v *view) error {
	if !a.slot.After(v.now) {
		return nil
	}
	return &alias{
		fmt.Sprintf("%v: the slot %s is %v ahead of the ledger's clock", ErrNotDue, formatSlot(a.slot), a.slot.Sub(v.now).Round(time.Second)),
		errors.Join(ErrNotDue, job.ErrSkipFailed),
	}
}

// isOwed refuses a slot from before the job had its schedule.
func (a *attempt) isOwed(c *change) error {
	s, ok := a.slots.(schedule.Recurring)
	since := c.record.ScheduleSince
	if !ok || !a.slot.Before(since) || !a.slot.Before(s.First(since)) {
		return nil
	}
	err := fmt.Errorf("%w until %s: the slot %s is from before it had this schedule", ErrNotDue, s.Next(a.slot).Format(time.RFC3339), a.slot.Format(time.RFC3339))
	if isNew := !since.Equal(c.on.record.ScheduleSince); isNew && a.slot.Before(c.on.completeSince) {
		return skipAt{slog.LevelWarn, fmt.Errorf("%w; but the server has restarted since that slot, so if the job is not new, see whether it ran", err)}
	}
	return err
}

// runsOfSlot returns the slot's runs, newest first, or as many as decide it. The
// usual starts, for a new slot or one that is over, need no look at the history.
func (a *attempt) runsOfSlot(ctx context.Context, v *view) (runs []entry, err error) {
	switch last := v.record.Last; {
	case a.slot.After(v.record.LatestSlot):
	case last.Slot.Equal(a.slot) && (last.State == OK || last.Decision != "" || (!a.repeatable && (last.State == Unknown || last.Reported >= a.attempts))):
		runs = []entry{last}
	default:
		runs, err = a.store.allRunsAt(ctx, v)
	}
	return slices.DeleteFunc(runs, func(e entry) bool { return !e.Slot.Equal(a.slot) || v.record.Ahead.voids(e) }), err
}

// allRunsAt returns the job's runs, or a conflict if they are newer than the view.
func (s *Store) allRunsAt(ctx context.Context, v *view) ([]entry, error) {
	runs, err := s.runs(ctx, v, allRuns)
	if err != nil || (len(runs) > 0 && runs[0].is(v.record.Last) && runs[0].State == v.record.Last.State) {
		return runs, err
	}
	if now, err := s.snapshot(ctx, v.name); err != nil {
		return nil, err
	} else if now.Revision != v.revision {
		return nil, driver.ErrConflict
	}
	return runs, nil
}

// mayRepeat returns nil if a slot that has had these runs may have another.
func (a *attempt) mayRepeat(c *change, runs []entry) error {
	last := runs[0]
	if err := last.understood(); err != nil {
		return err
	}
	interrupted := last.Outcome == job.Canceled.String() || last.Outcome == job.Lost.String()
	failed := last.Outcome == job.Failed.String() || last.Outcome == job.TimedOut.String()
	made := max(len(runs), last.Reported)
	why := fmt.Sprintf("attempt %d of %d, %s", made, max(made, a.attempts), last.Outcome)
	switch ahead := c.record.Ahead; {
	case ahead.undecided() && ahead.covers(last):
		return ahead.refusal(last)
	case last.State == OK || last.Decision == Done:
		return fmt.Errorf("%w: %s", ErrSlotDone, formatSlot(last.Slot))
	case last.Decision == Retry, a.repeatable && (last.State == Unknown || interrupted):
		return nil
	case last.State != Failed:
		return last.unknownOutcome()
	case last.MayHaveFinished && !a.repeatable:
		why = last.Outcome + " with no error of its own, so it may have finished"
	case last.Forced: // the slot may have been done before it
		why = "a forced run, " + last.Outcome
	case made < a.attempts && (failed || interrupted):
		return nil
	}
	err := fmt.Errorf("%w (%s): %s", ErrSlotFailed, why, advice(last.Slot))
	if last.Reported > 0 {
		return skipAt{slog.LevelInfo, err}
	}
	last.Reported, c.noteworthy = made, true
	c.put(last)
	return err
}

// doubt refuses a slot that the server may have forgotten a run of. It adds a run with
// an unknown outcome in its place, so that a person can decide on it.
func (a *attempt) doubt(c *change, runs []entry, earliness time.Duration) error {
	since := c.on.completeSince
	// What was written since the restart was decided with the restart in mind.
	known := len(runs) > 0 && (runs[0].Started.After(since) || runs[0].Decided.After(since))
	if since.IsZero() || !a.slot.Add(-earliness).Before(since) || known || a.repeatable {
		return nil
	} else if err := c.on.recovered(a.store.lease); err != nil {
		return err
	}
	c.add(standIn(a.slot))
	c.record.countFailure(c.record.Last)
	c.noteworthy = true
	return c.record.Last.unknownOutcome()
}

// standIn returns a run with an unknown outcome for a slot that has none on record, so that
// there is something to attach a decision to.
func standIn(slot time.Time) entry {
	return entry{Run: Run{State: Unknown, Gone: true, Slot: stored(slot)}}
}
