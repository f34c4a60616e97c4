package joblock

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/joblock/joblock/internal/guard"
	"github.com/joblock/joblock/internal/sys"
	"github.com/joblock/joblock/internal/wait"
)

// refreshPatience is how long Refresh waits for the new file. A contender holds
// it for a moment before the guard turns that contender away.
const refreshPatience = 250 * time.Millisecond

// Refresh makes sure that the path still leads to a file that l has locked. The
// guard keeps other users of this package out when the lock file is removed or
// replaced, but not tools such as flock(1): a long job calls Refresh now and
// then to shut those out again.
//
// Refresh locks the file that is now at the path. If there is none it creates
// one, provided that the old one was an empty regular file. It returns an error
// that matches [ErrLost], from then on, if someone else has the new file or if
// nothing keeps others out any more. After any other error the lock is as it
// was, and a later call may succeed.
//
// For a lock taken on an open file, Refresh does nothing.
func (l *Lock) Refresh() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.held {
		return pathError("refresh", l.path, errReleased)
	}
	if l.theirs != nil || l.lost != nil {
		return l.lost
	}

	ctx, cancel := context.WithTimeout(context.Background(), refreshPatience)
	defer cancel()
	var backoff wait.Backoff
	for {
		var reason string
		switch err := l.follow(ctx); {
		case err == nil:
			return nil
		case errors.Is(err, guard.ErrMarked), errors.Is(err, context.DeadlineExceeded):
			reason = "the lock file was replaced, and someone else holds the new one"
		case errors.Is(err, fs.ErrNotExist) && !l.guarded():
			reason = "the lock file or its directory was removed, and cannot be put back"
		default:
			return pathError("refresh", l.path, err)
		}
		if backoff.Sleep(ctx) != nil {
			l.lost = fmt.Errorf("%w: %s: %s", ErrLost, l.path, reason)
			return l.lost
		}
	}
}

// follow makes the file that is at the path now the one that l holds.
func (l *Lock) follow(ctx context.Context) error {
	if err := l.claim(&l.file); !errors.Is(err, errMoved) {
		return err
	}

	old, err := sys.Fstat(l.file.FD)
	if err != nil {
		return err
	}
	var next sys.File
	back := -1 // the index in l.replaced of a file that has come back
	err = l.attempt(&next, old.Type.IsRegular() && old.Empty, func(f *sys.File, kind sys.Kind) error {
		back = slices.IndexFunc(l.replaced, func(r sys.File) bool { return r.ID == f.ID })
		if back >= 0 || f.ID == l.file.ID {
			return nil // locking it a second time would wait for ourselves
		}
		return wait.Lock(ctx, f, kind, func() {})
	})
	if err != nil {
		return err
	}

	// The old file stays locked, since flock(1) may be waiting for it.
	switch {
	case next.ID == l.file.ID:
		_ = sys.Close(next.FD)
	case back >= 0:
		_ = sys.Close(next.FD)
		l.file, l.replaced[back] = l.replaced[back], l.file
	default:
		l.file, l.replaced = next, append(l.replaced, l.file)
	}
	l.view, l.bequest = nil, bequest{}
	return nil
}

// guarded reports whether the guard keeps others from the missing file's name.
// Only the directory's absence, or a rival's mark, says that it does not.
func (l *Lock) guarded() bool {
	if !l.guard.Active() {
		return false
	}
	err := l.guard.Mark(l.path, true, l.config.Kind, l.since)
	return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, guard.ErrMarked)
}
