package ledger

import (
	"fmt"
	"time"
)

// clockSlack is how far in the future a stored time may be before the clock that
// gave it counts as having been ahead.
const clockSlack = time.Minute

// ahead describes the runs that were made while the clock was ahead, for slots that
// had not come. One decision is for all of them, since there can be thousands.
type ahead struct {
	Through  int64     `json:"through"` // the token of the last of them
	Since    time.Time `json:"since"`   // when they were noticed, by the clock that was put right
	Decision Decision  `json:"decision,omitempty"`
	Decided  time.Time `json:"decided,omitzero"`
}

func (a ahead) undecided() bool { return a.Through != 0 && a.Decision == "" }

// covers reports whether e is one of those runs.
func (a ahead) covers(e entry) bool {
	return e.Token <= a.Through && e.Slot.After(a.Since) && e.Started.After(a.Since)
}

// voids reports whether the run no longer counts for its slot.
func (a ahead) voids(e entry) bool { return a.Decision == Retry && a.covers(e) }

func (a ahead) refusal(e entry) error {
	return &alias{fmt.Sprintf("%s was made before its time, while the clock was ahead; the clock was found put back at %s: %s",
		runName(e.Token), formatSlot(a.Since), advice(e.Slot)), ErrUnknownOutcome}
}

// correctClock mends the times in a view that a clock which was ahead has left in the
// future. Left alone, a lease or a schedule's start would hold the job up until then, and
// a last success would keep a monitor quiet. It also notices the runs made meanwhile.
func (v *view) correctClock() {
	r, now := &v.record, stored(v.now)
	replace := func(t *time.Time, by time.Time) {
		if t.Sub(now) > clockSlack && t.Sub(by) > clockSlack {
			*t, v.corrected = by, true
		}
	}
	if r.Last.Started.Sub(now) > clockSlack && r.LatestSlot.After(now) && (r.Ahead.Through < r.Last.Token || r.Ahead.Since.Sub(now) > clockSlack) {
		r.Ahead, v.corrected = ahead{Through: r.Last.Token, Since: now}, true
		if r.Last.Repeatable {
			r.Ahead.Decision = Retry
		}
	}
	replace(&r.LastSuccess, time.Time{})
	replace(&r.ScheduleSlot, time.Time{})
	replace(&r.ScheduleSince, now)
	replace(&r.PrunedThrough, now)
	if r.FailedSlot.Sub(now) > clockSlack {
		r.FailedSlot = time.Time{} // not worth a write: record.complete would take it from the last run again
	}
	if r.Last.State == Running {
		replace(&r.Last.Expires, now.Add(r.Last.Lease))
	}
}
