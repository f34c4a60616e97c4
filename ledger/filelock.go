package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"github.com/joblock/joblock/internal/dirstore"
	"github.com/joblock/joblock/internal/outage"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/ledger/driver"
)

// Dir returns a store for one host, which keeps its records in the directory at
// path. A directory that is missing is made, for this user alone. Files get the
// directory's permissions, so to share a ledger, make its directory beforehand.
//
// A run holds a lock file as under [job.File], and needs no lease. Its start is on
// disk before the job begins; if it cannot be written, the job does not run.
func Dir(path string, opts ...Option) (*Store, error) {
	dir := new(dirstore.Directory)
	s, err := New(dir, opts...)
	if err != nil {
		return nil, err
	}
	if err := dir.Open(path); err != nil {
		return nil, fmt.Errorf("ledger: %w", err)
	}
	s.liveness = fileLocks{s, dir}
	return s, nil
}

// fileLocks is the liveness of Dir. A run has its job's lock file from before its
// start is stored until after its end is.
type fileLocks struct {
	store *Store
	dir   *dirstore.Directory
}

func (f fileLocks) probe(ctx context.Context, v *view) error {
	if locked, err := f.dir.IsLocked(v.name); locked || err != nil {
		return err
	}
	// The run may have ended in good order since v was read.
	now, err := f.store.snapshot(ctx, v.name)
	if err == nil && now.Revision == v.revision {
		v.abandon()
	}
	return err
}

// passingHold is how long a start waits for a lock that no run on record has. Its
// holder is then about to record a start, or has just recorded an end, or is
// looking whether a run is alive; none of these is a reason to skip.
const passingHold = time.Second

type fileClaim struct {
	fileLocks
	attempt    *attempt
	closeFiles func()
	wanted     time.Time // when it first tried the lock file
	lock       job.Held  // nil until it is taken
}

func (f fileLocks) newClaim(_ context.Context, a *attempt) claim {
	return &fileClaim{fileLocks: f, attempt: a, closeFiles: f.dir.KeepOpen(a.name)}
}

func (c *fileClaim) inform(v *view) {
	if c.lock != nil {
		v.abandon() // we have the lock, so a run that is on record as live has died
	}
}

// ready asks for the lock file once the rule has allowed the start. Taking it any sooner
// would let a start that is then refused make another one skip.
func (c *fileClaim) ready(*view) error {
	if c.lock == nil {
		return errNotReady
	}
	return nil
}

// await takes the lock file. It also returns nil without it, if the record is worth
// another look.
func (c *fileClaim) await(ctx context.Context, _ error) error {
	a := c.attempt
	if c.wanted.IsZero() {
		c.wanted = time.Now()
	}
	// A wait that has run out is still a wait, and its error must say so.
	last, patience := a.view.record.Last, min(max(a.left(), 1), a.wait)
	passing := last.State != Running && time.Since(c.wanted) < passingHold
	if passing {
		patience = 10 * time.Millisecond
	} else if patience > 0 {
		a.visit(ctx, driver.Visit{})
	}
	lock, err := c.dir.Lock(a.name).Acquire(ctx, patience)
	var busy *job.BusyError
	switch {
	case err == nil && passing:
		c.lock, a.guess = lock, a.view.guess()
	case err == nil:
		c.lock = lock
	case !errors.As(err, &busy) || ctx.Err() != nil:
	case passing:
		return nil
	case last.State == Running: // only Linux can inspect a lock, but the record has its holder and age
		onRecord := last.busy(a.view.earliest())
		busy.Holder, busy.Since = cmp.Or(busy.Holder, onRecord.Holder), onRecord.Since
	}
	return err
}

func (*fileClaim) cover(*view, *entry) {}

func (c *fileClaim) hold(run *held) (job.Held, error) {
	h := &lockedRun{held: run, lock: c.lock, closeFiles: c.dir.KeepOpen(run.name)}
	c.lock = nil
	return h, nil
}

func (c *fileClaim) yield() {
	if c.lock != nil {
		_ = c.lock.Release(job.Skipped) // nothing was done under it
		c.lock = nil
	}
}

func (c *fileClaim) close() {
	c.yield()
	c.closeFiles()
}

// lockedRun is a run that has started under Dir.
type lockedRun struct {
	*held
	lock       job.Held
	closeFiles func()
}

func (r *lockedRun) Context(ctx context.Context) context.Context {
	return r.held.Context(r.lock.Context(ctx))
}

func (r *lockedRun) Keep(ctx context.Context) error { return r.lock.Keep(ctx) }

func (r *lockedRun) Inherit(cmd *exec.Cmd) error { return r.lock.(job.Inheritor).Inherit(cmd) }

// Release records the end first: a free lock would say that the run has died.
func (r *lockedRun) Release(outcome job.Outcome) error {
	defer r.closeFiles()
	_, err := r.release(ending{outcome: outcome, at: stored(time.Now()), patience: time.Minute, answerWithin: outage.AnswerWithin})
	return errors.Join(err, r.lock.Release(outcome))
}
