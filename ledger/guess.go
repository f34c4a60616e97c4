package ledger

import (
	"sync"
	"time"

	"github.com/joblock/joblock/ledger/driver"
)

// A guess is a view that was not read just now: the job as this store last wrote it,
// or as a signal brought it. A start may be decided on a guess, which saves a round
// trip, because the revision keeps a wrong one from being stored. A refusal may not.

// oldestClock is how long a reading of the server's clock can be carried forward by
// our own. In that time two clocks drift apart by a few milliseconds at most.
const oldestClock = lookEvery + time.Second

// guess returns v as if it had been read just now, or nil if it is too old for that.
func (v *view) guess() *view {
	if v == nil {
		return nil
	}
	// The wall clock also shows a time for which this machine was suspended.
	now := time.Now()
	age, byWall := now.Sub(v.answered), now.Round(0).Sub(v.answered.Round(0))
	if age > oldestClock || (age-byWall).Abs() > 10*time.Millisecond {
		return nil
	}
	g := *v
	g.serverClock = serverClock{now: v.now.Add(age), asked: v.asked.Add(age), answered: now}
	return &g
}

// after returns the job as a signal has brought it, with v's reading of the server's clock
// carried forward. It returns nil if the signal has no record, or that reading is of no use.
func (v *view) after(signal driver.Signal) *view {
	g := v.guess()
	r, err := decodeRecord(signal.Record)
	if g == nil || signal.Revision == "" || err != nil {
		return nil
	}
	g.record, g.revision, g.lapsed, g.corrected = r, signal.Revision, false, false
	if lag := r.Last.Ended.Sub(g.now); lag > g.answered.Sub(g.asked) {
		return nil // the server's clock has been set forward
	} else if lag > 0 {
		g.now, g.asked = g.now.Add(lag), g.asked.Add(lag)
	}
	return g
}

// written keeps the view that followed each run that this store has lately ended, as a
// guess for that job's next start.
type written struct {
	mu    sync.Mutex
	views map[string]*view
}

func (w *written) put(v *view) {
	const most = 1000
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.views == nil || len(w.views) >= most {
		w.views = map[string]*view{}
	}
	w.views[v.name] = v
}

// take returns a guess for a job, or nil.
func (w *written) take(name string) *view {
	w.mu.Lock()
	defer w.mu.Unlock()
	v := w.views[name]
	delete(w.views, name)
	return v.guess()
}
