package ledger

import (
	"slices"
	"time"
)

// A record sums up the outcomes of its runs, so that neither a start nor a status
// has to read the history.

// openRun is a run with an unknown outcome that waits for a decision.
type openRun struct {
	Token int64     `json:"token"`
	Slot  time.Time `json:"slot,omitzero"`
	Gone  bool      `json:"gone,omitempty"`
}

// mostOpenRuns bounds a record. Older ones can still be resolved while they are kept.
const mostOpenRuns = 100

// put takes a new or changed run into the record.
func (r *record) put(e entry) {
	if e.Token >= r.Last.Token {
		r.Last = e
	}
	r.Undecided = slices.DeleteFunc(slices.Clone(r.Undecided), e.replaces)
	if e.undecided() && !e.Repeatable {
		r.Undecided = append(r.Undecided, openRun{e.Token, e.Slot, e.Gone})
		r.Undecided = r.Undecided[max(0, len(r.Undecided)-mostOpenRuns):]
	}
}

// replaces reports whether storing e takes an open run off the list: e is that run in a
// new state, or a later one that has made a decision on it needless.
func (e entry) replaces(open openRun) bool {
	switch {
	case e.Token <= open.Token || e.State == Running:
		return e.Token == open.Token
	case e.Repeatable:
		return true
	case open.Slot.IsZero():
		return e.State == OK || (e.undecided() && e.Slot.IsZero())
	}
	return e.Slot.Equal(open.Slot)
}

func (r *record) isOpen(e entry) bool {
	return slices.ContainsFunc(r.Undecided, func(open openRun) bool { return open.Token == e.Token })
}

// unknownOutcome is the error for what waits for a decision on an open run.
func (r *record) unknownOutcome(open openRun) error {
	if open.Token == r.Last.Token {
		return r.Last.unknownOutcome()
	}
	return unknownOutcome(runName(open.Token), open.Slot)
}

func (r *record) countFailure(e entry) {
	r.Failures++
	r.FailedSlot = later(r.FailedSlot, e.Slot)
}

// revive returns the last run as a live one, after it was taken for unknown.
func (r *record) revive() entry {
	run := r.Last
	if run.State == Unknown {
		if r.Failures = max(r.Failures-1, 0); r.Failures == 0 {
			r.FailedSlot = time.Time{}
		}
	}
	run.State, run.Gone, run.Noticed = Running, false, time.Time{}
	return run
}

// clearFailures is for a run that has succeeded or was resolved as done. Under a
// schedule, a run by hand or for an earlier slot does not make up for a slot that failed.
func (r *record) clearFailures(e entry) {
	isLast, covers := e.Token >= r.Last.Token, !e.Slot.Before(r.FailedSlot)
	if (isLast && (covers || r.ScheduleSince.IsZero())) || (covers && !e.Slot.IsZero()) {
		r.Failures, r.FailedSlot = 0, time.Time{}
	}
}

// complete fills in the fields that earlier releases did not store, from the last run.
func (r *record) complete() {
	if r.Gate == "" {
		r.Gate = AnyHost
	}
	if r.ScheduleSince.IsZero() && r.Last.Schedule != "" {
		r.ScheduleSince = r.ScheduleSlot
	}
	if r.Failures > 0 && r.FailedSlot.IsZero() && (r.Last.State == Failed || r.Last.State == Unknown) {
		r.FailedSlot = r.Last.Slot
	}
	if r.Last.Decision == Done {
		r.clearFailures(r.Last)
	} else if r.Last.undecided() {
		r.put(r.Last)
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
