package joblock

import (
	"context"
	"os"

	"github.com/joblock/joblock/internal/filelock"
)

// Lock is one acquisition of a lock. It lasts until [Lock.Release] or the end
// of the process, even if nothing refers to it any more. Its methods may be
// called from any goroutine.
type Lock struct{ held *filelock.Lock }

// outcome gives the end of an acquisition its public form.
func outcome(held *filelock.Lock, err error) (*Lock, error) {
	if err != nil {
		return nil, public(err)
	}
	return &Lock{held}, nil
}

// TryLock takes the lock on path if it is free, and otherwise returns a
// [*BusyError] at once.
//
// The path may be a regular file, which is created if it is missing and never
// written or removed, or a directory. A symlink is followed. Trailing slashes
// and a trailing line ending are not part of the name. Any failure other than
// contention is a [*fs.PathError].
//
// A directory never turns into a file. If the path ends in a slash, or this call or
// [Handle] has seen a directory there, a missing one is [fs.ErrNotExist], or is made
// under [CreateDir].
func TryLock(path string, opts ...Option) (*Lock, error) {
	r, err := filelock.ForPath(path, filelock.Sum(opts))
	if err != nil {
		return nil, err
	}
	return outcome(r.TryLock())
}

// LockContext is like [TryLock], but waits for the lock until ctx ends or a
// [Timeout] passes.
//
// A wait that runs out is a [*BusyError] that also matches
// [context.DeadlineExceeded]; one that [MaxWaiters] turns away does not. A
// cancelled wait returns [context.Canceled]. If ctx has already ended,
// LockContext returns its error without trying.
func LockContext(ctx context.Context, path string, opts ...Option) (*Lock, error) {
	r, err := filelock.ForPath(path, filelock.Sum(opts))
	if err != nil {
		return nil, err
	}
	return outcome(r.LockContext(ctx))
}

// TryLockFile is like [TryLock] for a file that is already open. The caller
// keeps f and closes it; that does not release the lock. Two calls with the
// same f exclude each other.
//
// The lock is on the file, not on its name, so there is no guard.
//
// If the process may not open the file again, as after dropping privileges, the
// lock is taken on f's own descriptor, as flock(2) would take it. Another process
// that has inherited that descriptor then counts as the same holder, and a wait polls.
func TryLockFile(f *os.File, opts ...Option) (*Lock, error) {
	r, err := filelock.ForFile(f, filelock.Sum(opts))
	if err != nil {
		return nil, err
	}
	return outcome(r.TryLock())
}

// LockFileContext is like [TryLockFile], but waits as [LockContext] does. Keep
// f open until it returns.
func LockFileContext(ctx context.Context, f *os.File, opts ...Option) (*Lock, error) {
	r, err := filelock.ForFile(f, filelock.Sum(opts))
	if err != nil {
		return nil, err
	}
	return outcome(r.LockContext(ctx))
}

// Release frees the lock, also for commands that inherited it. The lock file
// stays. Further calls, and calls on a nil Lock, do nothing.
func (l *Lock) Release() error {
	if l == nil {
		return nil
	}
	return l.held.Release()
}

// File returns the locked file. For a lock taken on an open file it is that
// file. Otherwise it is open for reading and is closed by Release; closing it
// sooner does not release the lock. After [Lock.Refresh] has moved to a new file,
// File returns that one, and the old one is closed four moves later.
//
// File returns nil after Release, or if the process is out of descriptors.
func (l *Lock) File() *os.File { return l.held.File() }

// Refresh makes sure that the path still leads to a file that l has locked. The
// guard keeps other users of this package out when the lock file is removed or
// replaced, but not tools such as flock(1): a long job calls Refresh now and
// then to shut those out again.
//
// Refresh locks the file that is now at the path. If there is none it creates
// one, provided that the old one was an empty regular file and [NoCreate] was not
// given. If the directory is gone too, it is made only under [CreateDir], and the
// guard holds the lock meanwhile. The last four files that were at the path stay
// locked, and so does any that a process is waiting for.
//
// The error matches [ErrLost], from then on, if someone else has the new file or
// if nothing keeps others out any more. After any other error the lock is still
// held, and a later call may succeed.
//
// On NFS and SMB it also returns ErrLost if the server has dropped the lock. For
// a lock taken on an open file, that is all that it checks.
func (l *Lock) Refresh() error { return l.held.Refresh() }
