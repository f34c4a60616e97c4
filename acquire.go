package joblock

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/joblock/joblock/internal/fscheck"
	"github.com/joblock/joblock/internal/guard"
	"github.com/joblock/joblock/internal/stamp"
	"github.com/joblock/joblock/internal/sys"
	"github.com/joblock/joblock/internal/wait"
)

const (
	// markRetries is how often a try goes back after meeting a mark. The mark
	// may be that of a rival that is backing off too, or of a dying process.
	markRetries = 3
	// moveRetries ends the attempts on a path that never holds still.
	moveRetries = 1000
)

// errQueued means that another goroutine is already waiting for the same lock.
var errQueued = errors.New("queued")

// takeNow takes the lock if it is free.
func (l *Lock) takeNow() (*Lock, error) {
	return l.result(l.try(context.Background()), 0, false)
}

// take takes the lock, waiting if it must.
func (l *Lock) take(ctx context.Context) (*Lock, error) {
	if ctx == nil {
		return nil, pathError("lock", l.path, errors.New("the context is nil"))
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	start := time.Now()
	busy := l.try(ctx)
	if !contended(busy) || (l.config.HasTimeout && l.config.Timeout <= 0) {
		return l.result(busy, 0, true)
	}
	if l.config.HasTimeout {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, start.Add(l.config.Timeout))
		defer cancel()
	}

	err := l.wait(ctx, &busy)
	switch {
	case errors.Is(err, context.Canceled):
		return nil, err
	case errors.Is(err, context.DeadlineExceeded):
		return l.result(busy, time.Since(start), true)
	}
	return l.result(err, 0, false)
}

// result turns the outcome of the attempts into what the caller gets.
func (l *Lock) result(err error, waited time.Duration, expired bool) (*Lock, error) {
	if err == nil {
		l.held = true
		return l, nil
	}
	defer unused.Put(l)
	if contended(err) {
		return nil, &BusyError{Path: l.path, Waited: waited, Removed: err == guard.ErrMarked, expired: expired}
	}
	return nil, pathError("lock", l.path, err)
}

// try makes attempts that do not wait for a holder.
func (l *Lock) try(ctx context.Context) error {
	var backoff wait.Backoff
	for retries := 0; ; retries++ {
		err := l.attempt(&l.file, true, sys.TryLock)
		if err != guard.ErrMarked || retries == markRetries || backoff.Sleep(ctx) != nil {
			return err
		}
	}
}

// wait makes attempts until one succeeds or ctx ends. It keeps the last kind of
// contention that it met in busy.
func (l *Lock) wait(ctx context.Context, busy *error) error {
	var place wait.Place
	backoff := wait.Backoff{InCrowd: true}
	defer place.Leave()
	lock := func(f *sys.File, kind sys.Kind) error {
		if !place.Join(wait.Key{ID: f.ID, Kind: kind}) {
			return errQueued
		}
		*busy = sys.ErrHeld
		return wait.Lock(ctx, f, kind, func() {
			if f.ByPath && !l.config.NoGuard {
				l.guard.Prepare(l.path, f.Highest())
			}
		})
	}
	for {
		err := l.attempt(&l.file, true, lock)
		switch {
		case errors.Is(err, errQueued):
			err = place.Advance(ctx)
		case errors.Is(err, guard.ErrMarked):
			// A directory cannot be write-locked, so there is nothing to sleep on.
			*busy = err
			err = backoff.Sleep(ctx)
		case errors.Is(err, errMoved):
			err = backoff.Sleep(ctx)
		default:
			return err
		}
		if err != nil {
			return err
		}
	}
}

// attempt opens the file at the path as f, locks it with lock, and claims the
// path. It starts again if the file was replaced meanwhile. After an error f
// is neither locked nor open.
func (l *Lock) attempt(f *sys.File, create bool, lock func(*sys.File, sys.Kind) error) error {
	for range moveRetries {
		err := l.open(f, create)
		if err == nil {
			err = l.secure(f, lock)
		}
		if sys.NeedsWrite(err) && l.access == sys.ReadOnly {
			l.access = sys.ReadWrite
		} else if err != errMoved {
			return err
		}
	}
	return errMoved
}

// secure locks f and claims the path for it, or closes f.
func (l *Lock) secure(f *sys.File, lock func(*sys.File, sys.Kind) error) error {
	err := fscheck.Vet(f, l.config.Kind)
	if err == nil {
		if err = lock(f, l.config.Kind); err == nil {
			err = l.claim(f)
		}
	}
	l.guard.Unprepare()
	if err == sys.ErrHeld {
		_ = f.Close()
	} else if err != nil {
		_ = l.drop(f)
	}
	return err
}

// claim checks that the path still names the locked file f, and guards it.
func (l *Lock) claim(f *sys.File) (err error) {
	first := l.since.IsZero()
	since := l.since
	if first {
		since = time.Now()
	}
	if f.ByPath {
		var symlink bool
		if symlink, err = l.verify(f); err == nil && !l.config.NoGuard {
			err = l.guard.Mark(l.path, symlink, l.config.Kind, since)
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return errMoved
	} else if err != nil {
		return err
	}
	l.since = since
	if l.guard.Active() {
		l.guard.Above(f.Highest())
	} else if !l.config.NoGuard && (first || f.ID != l.file.ID) {
		stamp.Set(f.FD, since)
	}
	return nil
}

// verify returns errMoved if the path leads to a file other than f.
func (l *Lock) verify(f *sys.File) (symlink bool, err error) {
	now, err := sys.Lstat(l.path)
	symlink = now.Type == fs.ModeSymlink
	switch {
	case err != nil:
	case f.Remote:
		now, err = fscheck.StatAfresh(l.path)
	case symlink:
		now, err = sys.Stat(l.path)
	}
	if err == nil && now.ID != f.ID {
		err = errMoved
	}
	return symlink, err
}

// drop unlocks and closes f.
func (l *Lock) drop(f *sys.File) error {
	return cmp.Or(sys.Unlock(f, l.config.Kind), f.Close())
}
