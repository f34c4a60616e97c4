package ledger

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/joblock/joblock/internal/wait"
)

// allRuns is a limit that leaves no run out.
const allRuns = math.MaxInt32

// view is a snapshot as the rules see it: a run whose holder is no longer heard
// from has an unknown outcome, though the backend still has it as running.
type view struct {
	Snapshot
	name     string
	asked    time.Time // by our clock, when the call that read Now began
	answered time.Time // and when it returned
	lapsed   bool      // the last run is stored as running, and is unknown here
}

func newView(name string, snapshot Snapshot, asked time.Time) *view {
	v := &view{Snapshot: snapshot, name: name, asked: asked, answered: time.Now()}
	if v.Record.Gate == "" {
		v.Record.Gate = AnyHost
	}
	if expires := v.Record.Last.Expires; v.abandoned {
		v.abandon()
	} else if !expires.IsZero() && !expires.After(v.Now) {
		v.lapse()
	}
	return v
}

// lapse makes a last run that is live one with an unknown outcome.
func (v *view) lapse() {
	if v.Record.Last.State == Running {
		v.Record.Last.State, v.lapsed = Unknown, true
		v.Record.Failures++
	}
}

// abandon is lapse for a run whose process is known to be gone.
func (v *view) abandon() {
	if v.lapse(); v.lapsed {
		v.Record.Last.Gone = true
	}
}

// earliest returns the earliest time that the server's clock can show now. With
// times taken from it, no run on record seems to end after the next has begun.
func (v *view) earliest() time.Time { return stored(v.Now.Add(time.Since(v.answered))) }

// latest returns the latest time that the server's clock can show now. So a lease
// that is counted from it ends by our clock no later than by the server's.
func (v *view) latest() time.Time { return stored(v.Now.Add(time.Since(v.asked))) }

// current replaces the stored form of the last run, among runs, with the view's.
func (v *view) current(runs []Entry) []Entry {
	if i := slices.IndexFunc(runs, v.Record.Last.is); i >= 0 && runs[i].State == Running {
		runs[i] = v.Record.Last
	}
	return runs
}

func (e Entry) is(other Entry) bool { return e.Token == other.Token && e.Nonce == other.Nonce }

// change returns a change that stores the job as it is viewed.
func (v *view) change(kind ChangeKind) *Change {
	c := &Change{Job: v.name, Kind: kind, Revision: v.Revision, CompleteSince: v.CompleteSince, Record: v.Record}
	if v.lapsed {
		c.put(v.Record.Last)
	}
	return c
}

// put makes the change store a run.
func (c *Change) put(e Entry) {
	c.Runs = append(slices.DeleteFunc(c.Runs, e.is), e)
	if e.Token >= c.Record.Last.Token {
		c.Record.Last = e
	}
}

func (s *Store) load(ctx context.Context, name string) (*view, error) {
	asked := time.Now()
	snapshot, err := ask(ctx, answerWithin, func(ctx context.Context) (Snapshot, error) { return s.backend.Load(ctx, name) })
	if err != nil {
		return nil, err
	}
	return newView(name, snapshot, asked), nil
}

// save returns the job as it stands after the change, or with [ErrConflict] as it
// stands instead.
func (s *Store) save(ctx context.Context, within time.Duration, c *Change) (*view, error) {
	asked := time.Now()
	snapshot, err := ask(ctx, within, func(ctx context.Context) (Snapshot, error) { return s.backend.Save(ctx, *c) })
	if err == nil {
		snapshot.Record = c.Record
	} else if !errors.Is(err, ErrConflict) {
		return nil, err
	}
	return newView(c.Job, snapshot, asked), err
}

// runs returns all of the job's runs that are kept, newest first.
func (s *Store) runs(ctx context.Context, v *view) ([]Entry, error) {
	runs, err := ask(ctx, answerWithin, func(ctx context.Context) ([]Entry, error) { return s.backend.Runs(ctx, v.name, allRuns) })
	return v.current(runs), err
}

// lookEvery is how often a waiter looks at its job although nothing woke it, in
// case a signal was lost.
const lookEvery = 10 * time.Second

// watcher waits for one job to change.
type watcher struct {
	store   *Store
	changes <-chan struct{} // nil until the first wait
}

// await returns when the job may differ from v, or after d at the latest. The
// watch lasts until ctx ends, so every call must pass the same one.
func (w *watcher) await(ctx context.Context, v *view, d time.Duration) (err error) {
	if w.changes == nil {
		// A change may have come before the watch, so the caller has to look again.
		w.changes, err = w.store.backend.Watch(ctx, v.name)
		if errors.Is(err, ErrUnreachable) {
			return wait.Sleep(ctx, min(d, longestRetryPause))
		}
		return err
	}
	if last := v.Record.Last; last.State == Running && !last.Expires.IsZero() {
		d = min(d, max(last.Expires.Sub(v.latest()), time.Millisecond))
	}
	timer := time.NewTimer(min(d, lookEvery))
	defer timer.Stop()
	select {
	case <-w.changes:
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// recovering is the error while a run that the server has forgotten may still
// hold its lease. It is how much longer that lasts.
type recovering time.Duration

func (r recovering) Error() string {
	return fmt.Sprintf("the server has restarted, and a run that it forgot may live for another %v", time.Duration(r).Round(time.Millisecond))
}

// recovered returns nil once no run can be live without being on record.
func (v *view) recovered(lease time.Duration) error {
	if left := v.CompleteSince.Add(max(lease, v.Record.Last.Lease)).Sub(v.Now); left > 0 {
		return recovering(left)
	}
	return nil
}
