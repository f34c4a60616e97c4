package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/joblock/joblock/internal/outage"
	"github.com/joblock/joblock/internal/tail"
	"github.com/joblock/joblock/internal/wait"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/ledger/driver"
)

var errOvertaken = errors.New("the run has been decided or forgotten, or the job has gone on")

// held is a run that has started, and records its end. A leasedRun or a lockedRun wraps
// it to keep it live, and so makes a [job.Held] of it.
type held struct {
	store    *Store
	name     string
	view     *view // the job as last seen, on which the next change is decided
	run      entry
	slot     time.Time  // in the caller's zone
	result   job.Result // if the runner has given it
	output   tail.Writer
	released atomic.Bool
}

func (h *held) Context(ctx context.Context) context.Context {
	values := runValues{h.run, h.slot, &h.output}
	return context.WithValue(context.WithValue(ctx, runKey{}, values), ownRunKey{h.store, h.name}, values)
}

// An ending is how a run ended, and how hard to try to record that.
type ending struct {
	outcome                job.Outcome
	at                     time.Time
	patience, answerWithin time.Duration
	failure                failure // which release fills in
}

func (h *held) Record(result job.Result) { h.result = result }

// release records the end, and returns the run as it is stored. It may do so late,
// as long as the run has not been decided. Further calls return zeros.
func (h *held) release(e ending) (entry, error) {
	if h.released.Swap(true) {
		return entry{}, nil
	}
	if e.outcome != job.Succeeded {
		output, _ := h.output.Kept()
		e.failure = newFailure(h.result, output)
	}
	run, err := h.persist(context.Background(), e)
	if err != nil && !errors.Is(err, errOvertaken) {
		go (&held{store: h.store, name: h.name, view: h.view, run: h.run}).endLate(e)
		return run, fmt.Errorf("%s: job %q: cannot record the end of run %d, so its outcome may become unknown: %w", h.store.backend, h.name, h.run.Token, err)
	}
	h.store.users.Done()
	if err != nil {
		return run, &job.LostError{Err: fmt.Errorf("run %d has been decided or forgotten without its outcome", h.run.Token)}
	}
	return run, nil
}

// endLate goes on trying to record the end, for as long as the store is open.
func (h *held) endLate(e ending) {
	defer h.store.users.Done()
	e.patience = job.Forever
	for pause := time.Duration(0); wait.Sleep(h.store.closed, pause) == nil; pause = min(2*pause+time.Second, time.Minute) {
		if _, err := h.persist(h.store.closed, e); err == nil || errors.Is(err, errOvertaken) {
			return
		}
	}
}

// persist calls end, and again through an outage for as long as e.patience lasts.
func (h *held) persist(ctx context.Context, e ending) (run entry, err error) {
	err = outage.Persist(ctx, e.patience, func() (err error) {
		run, err = h.end(ctx, e)
		if err != nil && !errors.Is(err, ErrUnreachable) && e.failure.hasText() {
			e.failure.text, e.failure.output = "", "" // a full disk has room for the outcome only
			run, err = h.end(ctx, e)
		}
		return err
	})
	return run, err
}

// end stores the end of the run, and returns the run as it is stored.
func (h *held) end(ctx context.Context, e ending) (entry, error) {
	for {
		run, err := h.find(ctx)
		if err != nil || !run.Ended.IsZero() { // an earlier call has stored the end, and only its answer was lost
			return run, err
		} else if run.Decision != "" {
			return entry{}, errOvertaken
		}
		c := h.view.change(driver.End)
		if e.outcome == job.Succeeded {
			c.record.LastSuccess, run.State = later(c.record.LastSuccess, e.at), OK
			c.record.clearFailures(run)
		} else {
			if run.State == Running { // an unknown run is counted already
				c.record.countFailure(run)
			}
			run.State = Failed
			e.failure.addTo(&run.Run)
		}
		run.Outcome, run.Ended, run.Gone = e.outcome.String(), e.at, false
		if run.Output != "" {
			h.store.dropOldOutput(ctx, c)
		}
		c.put(run)

		v, err := h.store.save(ctx, e.answerWithin, c)
		if v != nil {
			h.view = v
		}
		if err == nil {
			h.store.written.put(v)
		}
		if !isConflict(err) {
			return run, err
		}
	}
}

// find returns the run as it is stored. The job may have gone on without it.
func (h *held) find(ctx context.Context) (entry, error) {
	if last := h.view.record.Last; last.is(h.run) {
		return last, nil
	}
	runs, err := h.store.runs(ctx, h.view, allRuns)
	if i := slices.IndexFunc(runs, h.run.is); i >= 0 {
		return runs[i], nil
	}
	return entry{}, cmp.Or(err, errOvertaken)
}
