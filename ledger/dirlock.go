package ledger

import (
	"cmp"
	"context"
	"errors"
	"os/exec"
	"time"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/job"
)

// Under Dir, a run holds the job's lock file in place of a lease.

// errNeedLock means that the job may start once the attempt has its lock file.
// A start that is refused never takes it, and so never makes another one skip.
var errNeedLock = errors.New("the job's lock is not taken yet")

// passingHold is how long a start waits for a lock that no run on record has. Its
// holder is then about to record a start, or has just recorded an end, or is
// looking whether a run is alive; none of these is a reason to skip.
const passingHold = time.Second

// takeLock takes the job's lock file. It also returns nil without it, if the
// record is worth another look.
func (a *attempt) takeLock(ctx context.Context) error {
	if a.lockWanted.IsZero() {
		a.lockWanted = time.Now()
	}
	if a.view.Revision == "" {
		_ = a.store.dir.touch(a.store.dir.stem(a.name) + lockSuffix) // for its owner; locking it reports a failure
	}
	// A wait that has run out is still a wait, and its error must say so.
	last, patience := a.view.Record.Last, min(max(a.left(), 1), a.wait)
	passing := last.State != Running && time.Since(a.lockWanted) < passingHold
	if passing {
		patience = 10 * time.Millisecond
	} else if patience > 0 {
		a.visit(ctx, Visit{})
	}
	lock, err := a.store.dir.lock(a.name).Acquire(ctx, patience)
	var busy *job.BusyError
	switch {
	case err == nil:
		a.lock = lock
	case !errors.As(err, &busy) || ctx.Err() != nil:
	case passing:
		return nil
	case last.State == Running: // the record knows these on every system
		onRecord := last.busy(a.view.earliest())
		busy.Holder, busy.Since = cmp.Or(busy.Holder, onRecord.Holder), onRecord.Since
	}
	return err
}

func (a *attempt) dropLock() {
	if a.lock != nil {
		_ = a.lock.Release(job.Skipped) // nothing was done under it
		a.lock = nil
	}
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

func (r *lockedRun) Inherit(cmd *exec.Cmd) error {
	if lock, ok := r.lock.(job.Inheritor); ok {
		return lock.Inherit(cmd)
	}
	return errors.ErrUnsupported
}

// Release records the end first: a free lock would say that the run has died.
func (r *lockedRun) Release(outcome job.Outcome) error {
	defer r.closeFiles()
	return errors.Join(r.held.Release(outcome), r.lock.Release(outcome))
}

// keepFiles keeps a job's files open, if the store has any, until stop is called.
func (s *Store) keepFiles(name string) (stop func()) {
	if s.dir == nil {
		return func() {}
	}
	return s.dir.kept.keep(s.dir.stem(name))
}

func (d *directory) lock(name string) job.Locker {
	return job.File(d.stem(name)+lockSuffix, joblock.Perm(d.perm()))
}

// isAbandoned reports whether the job's lock is free. The caller must keep the
// record from changing, or the run could end in between and seem to have died.
func (d *directory) isAbandoned(stem string) (bool, error) {
	lock, err := joblock.TryLock(stem+lockSuffix, joblock.Shared(), joblock.Perm(d.perm()))
	if errors.Is(err, joblock.ErrBusy) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, lock.Release()
}
