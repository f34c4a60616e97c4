package ledger

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/joblock/joblock/internal/outage"
	"github.com/joblock/joblock/internal/schedule"
)

// mayStart is the start rule. It chooses the attempt's slot, and returns nil if this
// host may start the job for it now, and otherwise the reason. What it finds out on
// the way goes into the change.
func (a *attempt) mayStart(ctx context.Context, c *change) error {
	v, r := c.on, &c.record
	if err := r.understood(); err != nil {
		return err
	}
	slots, err := a.slotsOf(r)
	if err != nil {
		return err
	}
	var earliness time.Duration
	if a.slot = (time.Time{}); slots != nil {
		a.slot, earliness = slots.At(v.now)
	}
	switch {
	case r.Gate == Frozen:
		return fmt.Errorf("%w: it is frozen", ErrNotExecutor)
	case r.Gate == Assigned && r.Executor != a.store.host:
		return fmt.Errorf("%w: it is assigned to %q, and this is %q", ErrNotExecutor, r.Executor, a.store.host)
	}
	if s, ok := slots.(schedule.Recurring); ok {
		if err := a.adopt(c, s); err != nil {
			return err
		}
	} else {
		earliness = min(schedule.MostEarliness, a.store.lease/3) // the caller's clock chose the slot, and may be ahead
	}

	switch early := a.slot.Sub(v.now); {
	case early > 0 && early <= max(schedule.MostEarliness, a.left()):
		return notYet(a.slot.Sub(v.earliest()))
	case r.Last.State == Running:
		return r.Last.busy(v.now)
	case a.stopOnUnknown && len(r.Undecided) > 0:
		return r.unknownOutcome(r.Undecided[len(r.Undecided)-1])
	}
	if err := a.hearOut(c); err != nil {
		return err
	} else if err := a.mayRunSlot(ctx, c, earliness); err != nil {
		return err
	} else if err := v.recovered(a.store.lease); err != nil {
		return err
	}
	return a.listen(v)
}

// slotsOf returns the slots of a start for the job with this record, or nil.
func (l *locker) slotsOf(r *record) (schedule.Slots, error) {
	if l.slots == nil && l.force && !r.ScheduleSince.IsZero() {
		return r.schedule()
	}
	return l.slots, nil
}

// schedule returns the schedule that the job has on record.
func (r *record) schedule() (s schedule.Recurring, err error) {
	// A zone's name can be wrong, as in a container that is given its host's zone file.
	for _, zone := range slices.Compact([]string{r.Zone, ""}) {
		if s, err = schedule.ParseIn(r.Schedule, zone); err == nil {
			err = r.checkZone(s)
		}
		if err == nil {
			break
		}
	}
	return s, err
}

func (r *record) checkZone(s schedule.Recurring) error {
	if cron, ok := s.(*schedule.Cron); ok {
		return cron.CheckZone(r.Schedule, r.ScheduleSlot)
	}
	return nil
}

// adopt puts a start's schedule on record, if the job has not had it so far.
func (a *attempt) adopt(c *change, s schedule.Recurring) error {
	r := &c.record
	if err := r.checkZone(s); err != nil {
		return err
	}
	switch {
	case !s.Is(r.Schedule):
		r.ScheduleSince = stored(c.on.earliest().Add(-time.Since(a.began)))
		r.ScheduleSlot = stored(s.Latest(s.First(r.ScheduleSince).Add(-time.Microsecond)))
		c.noteworthy = true
	case r.ScheduleSince.IsZero(): // an earlier release stored the schedule without its date
		r.ScheduleSince, c.noteworthy = later(r.ScheduleSlot, time.Unix(0, 0).UTC()), true
	}
	r.Schedule, r.Zone = s.String(), s.Zone()
	return nil
}

// silence is the error that holds a start up while the holder of an expired lease may
// still be at work, and only cut off. Its value is how much longer that holder has to renew.
type silence time.Duration

func (s silence) Error() string { return fmt.Sprintf("a silent run has %v to speak", time.Duration(s)) }

// hearOut gives a run whose lease has expired one more lease, from when a start first
// saw that. The lease itself may have run out while the server answered nobody.
func (a *attempt) hearOut(c *change) error {
	run, now := c.record.Last, stored(c.on.now)
	if !run.mayLive() || a.repeatable {
		return nil
	}
	if run.Noticed.IsZero() || run.Noticed.After(now) {
		run.Noticed, c.noteworthy = now, true
		c.put(run)
	}
	switch left := run.Noticed.Add(run.Lease).Sub(now); {
	case left <= 0:
		return nil
	case !a.noticed.IsZero() && !a.noticed.Equal(run.Noticed) && a.left() <= 0:
		return run.busy(now) // it has renewed and gone silent again, and a start without a Wait waits only once
	default:
		return silence(left)
	}
}

// listen is the last step before a start that passes over a silent run. The server may
// have only just come back from an outage, so it must have been answering this attempt
// for long enough that the run's holder could have reached it too.
func (a *attempt) listen(v *view) error {
	run := v.record.Last
	if left := min(run.Lease/3, 2*outage.LongestPause) - v.asked.Sub(a.heard); left > 0 && run.mayLive() && !a.repeatable {
		return notYet(left)
	}
	return nil
}

// understood returns an error for a record with a word that a later release may
// have added, since no rule here can say what that word allows.
func (r *record) understood() error {
	if !slices.Contains([]Gate{AnyHost, Assigned, Frozen}, r.Gate) {
		return fmt.Errorf("this release does not know the job's gate %q", r.Gate)
	}
	if r.Last.Token == 0 {
		return nil
	}
	return r.Last.understood()
}

func (r Run) understood() error {
	if !slices.Contains([]State{Running, OK, Failed, Unknown}, r.State) || !slices.Contains([]Decision{"", Done, Retry}, r.Decision) {
		return fmt.Errorf("this release does not know the state %q or the decision %q of run %d", r.State, r.Decision, r.Token)
	}
	return nil
}
