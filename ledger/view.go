package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/joblock/joblock/internal/outage"
	"github.com/joblock/joblock/ledger/driver"
)

// allRuns is a limit that leaves no run out.
const allRuns = math.MaxInt32

// view is a job's record at one moment, as the rules see it: a run whose holder is
// no longer heard from has an unknown outcome, though it is stored as running.
type view struct {
	name          string
	record        record
	revision      string // empty if the job has no record
	completeSince time.Time
	watched       bool // the change that led to it woke a waiter
	lapsed        bool // the last run is stored as running, and is unknown here
	corrected     bool // it differs from what is stored, because the clock has been put back
	serverClock
}

// serverClock is one reading of the server's clock.
type serverClock struct {
	now      time.Time
	asked    time.Time // by our clock, when the call that read it began
	answered time.Time // and when it returned
}

// earliest returns the earliest time that the server's clock can show now. With
// times taken from it, no run on record seems to end after the next has begun.
func (c serverClock) earliest() time.Time { return stored(c.now.Add(time.Since(c.answered))) }

// latest returns the latest time that the server's clock can show now. So a lease
// that is counted from it ends by our clock no later than by the server's.
func (c serverClock) latest() time.Time { return stored(c.now.Add(time.Since(c.asked))) }

func newView(name string, r record, snapshot driver.Snapshot, asked time.Time) *view {
	v := &view{
		name: name, record: r, revision: snapshot.Revision, completeSince: snapshot.CompleteSince, watched: snapshot.Watched,
		serverClock: serverClock{now: snapshot.Now, asked: asked, answered: time.Now()},
	}
	v.record.complete()
	v.correctClock()
	if expires := v.record.Last.Expires; !expires.IsZero() && !expires.After(v.now) {
		v.lapse()
	}
	return v
}

// lapse gives the last run an unknown outcome, if it is on record as live.
func (v *view) lapse() {
	if run := v.record.Last; run.State == Running {
		run.State, v.lapsed = Unknown, true
		v.record.put(run)
		v.record.countFailure(run)
	}
}

// abandon is lapse for a run whose process is known to be gone.
func (v *view) abandon() {
	if v.lapse(); v.lapsed {
		v.record.Last.Gone = true
		v.record.put(v.record.Last)
	}
}

// current replaces the stored form of the last run, among runs, with the view's.
func (v *view) current(runs []entry) []entry {
	if i := slices.IndexFunc(runs, v.record.Last.is); i >= 0 && (runs[i].State == Running || runs[i].Run == v.record.Last.Run) {
		runs[i] = v.record.Last
	}
	return runs
}

// see turns a snapshot, which a call that began at asked has returned, into a view.
func (s *Store) see(ctx context.Context, name string, snapshot driver.Snapshot, asked time.Time) (*view, error) {
	r, err := decodeRecord(snapshot.Record)
	if err != nil {
		return nil, s.unreadable(name, err)
	}
	v := newView(name, r, snapshot, asked)
	if v.record.Last.State != Running {
		return v, nil
	}
	return v, s.liveness.probe(ctx, v)
}

func (s *Store) snapshot(ctx context.Context, name string) (driver.Snapshot, error) {
	return outage.Ask(ctx, outage.AnswerWithin, func(ctx context.Context) (driver.Snapshot, error) { return s.backend.Load(ctx, name) })
}

func (s *Store) load(ctx context.Context, name string) (*view, error) {
	asked := time.Now()
	snapshot, err := s.snapshot(ctx, name)
	if err != nil {
		return nil, err
	}
	return s.see(ctx, name, snapshot, asked)
}

// runs returns up to limit of the job's runs, newest first.
func (s *Store) runs(ctx context.Context, v *view, limit int) ([]entry, error) {
	documents, err := s.runDocuments(ctx, v.name, limit)
	if err != nil {
		return nil, err
	}
	runs, err := s.decodeRuns(v.name, documents)
	return v.current(runs), err
}

func (s *Store) runDocuments(ctx context.Context, name string, limit int) ([]json.RawMessage, error) {
	return outage.Ask(ctx, outage.AnswerWithin, func(ctx context.Context) ([]json.RawMessage, error) { return s.backend.Runs(ctx, name, limit) })
}

// notYet is the error of a start or a step that has to pause and try again, even if the
// caller did not ask to wait: say, for a slot that is seconds away. Its value is the pause.
type notYet time.Duration

func (n notYet) Error() string { return fmt.Sprintf("it is %v too soon", time.Duration(n)) }

// recovered returns nil once no run can be live without being on record: a holder
// that the server has forgotten has stopped within one lease.
func (v *view) recovered(lease time.Duration) error {
	if v.completeSince.Sub(v.now) > clockSlack {
		return fmt.Errorf("the server's clock has been put back since it started or took over, at %s; restart the server", formatSlot(v.completeSince))
	} else if left := v.completeSince.Add(max(lease, v.record.Last.Lease)).Sub(v.now); left > 0 {
		return notYet(left)
	}
	return nil
}

func isConflict(err error) bool { return errors.Is(err, driver.ErrConflict) }
