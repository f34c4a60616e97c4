package ledger

import (
	"slices"
	"time"

	"github.com/joblock/joblock/internal/schedule"
)

// addSchedule says when the job is due and what it has missed, given its latest runs.
// Its cost does not depend on how many slots have passed.
func (s *Status) addSchedule(r *record, runs []entry) {
	if r.ScheduleSince.IsZero() {
		return
	}
	s.Schedule, s.Zone = r.Schedule, r.Zone
	slots, err := r.schedule()
	if err != nil {
		return // the rest of the status is still of use
	}
	first := slots.First(r.ScheduleSince)
	s.Next = stored(slots.Next(s.Now))
	s.Late = stored(lateSlot(slots, r, first, s.Now))

	if len(runs) > statusRuns { // older runs are not listed, and may be for any slot up to here
		first = later(first, runs[len(runs)-1].Started.Add(time.Microsecond))
	}
	slot := slots.Latest(s.Now)
	if s.Now.Sub(slot) <= startGrace(slots, slot) {
		slot = slots.Latest(slot.Add(-time.Microsecond))
	}
	for ; !slot.Before(first) && len(s.Missed) < statusRuns; slot = slots.Latest(slot.Add(-time.Microsecond)) {
		if !slices.ContainsFunc(runs, func(e entry) bool { return e.Slot.Equal(slot) && !r.Ahead.voids(e) }) {
			s.Missed = append(s.Missed, stored(slot))
		}
	}
}

// lateSlot returns the first slot since the job's last run if it should have had a run by
// now, and otherwise zero. The schedule counts from the slot first. See [Status.Late].
func lateSlot(slots schedule.Recurring, r *record, first, now time.Time) time.Time {
	served := later(r.ScheduleSlot, r.Ahead.Since)
	if !r.LatestSlot.After(now) {
		served = later(served, r.LatestSlot)
	}
	slot := first
	if !served.Before(first) {
		slot = slots.Next(served)
	}
	if slot.IsZero() || slot.After(now) {
		return time.Time{}
	}
	free, grace := slot, startGrace(slots, slot) // since when a run could start, and how long that may take
	if last := r.Last; last.State == Running {
		grace = max(grace, time.Hour)
	} else if last.Started.Before(slot) && !last.Ended.After(now) {
		free = later(slot, last.Ended)
	}
	if now.Sub(free) <= grace {
		return time.Time{}
	}
	return slot
}

// startGrace is how long after a slot its run may start without being late.
func startGrace(slots schedule.Recurring, slot time.Time) time.Duration {
	gap := slots.Next(slot).Sub(slot)
	grace := max(min(gap/2, time.Hour), min(2*gap, 2*time.Minute))
	if _, anyTime := slots.(schedule.Interval); anyTime {
		return gap + grace
	}
	return grace
}
