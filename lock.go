package joblock

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/joblock/joblock/internal/config"
	"github.com/joblock/joblock/internal/guard"
	"github.com/joblock/joblock/internal/stamp"
	"github.com/joblock/joblock/internal/sys"
)

// Lock is one acquisition of a lock. It lasts until [Lock.Release] or the end
// of the process, even if nothing refers to it any more. Its methods may be
// called from any goroutine.
type Lock struct {
	config config.Config
	path   string   // absolute; or theirs.Name()
	theirs *os.File // the caller's file, if the lock was not taken by path

	mu       sync.Mutex // guards the rest once the Lock is handed out
	held     bool
	access   sys.Access
	since    time.Time
	file     sys.File
	replaced []sys.File // earlier files at path, still locked
	guard    guard.Guard
	lost     error // Refresh's verdict, which is final

	copies  []*os.File // every duplicate made; closed by Release
	view    *os.File   // the copy for File, which its caller may close
	bequest bequest    // the copies for Inherit
}

// TryLock takes the lock on path if it is free, and otherwise returns a
// [*BusyError] at once.
//
// The path may be a regular file, which is created if it is missing and never
// written or removed, or a directory. A symlink is followed. Trailing slashes
// and a trailing line ending are not part of the name. Any failure other than
// contention is a [*fs.PathError].
func TryLock(path string, opts ...Option) (*Lock, error) {
	l, err := forPath(path, opts)
	if err != nil {
		return nil, err
	}
	return l.takeNow()
}

// LockContext is like [TryLock], but waits for the lock until ctx ends or a
// [Timeout] passes.
//
// A wait that runs out is a [*BusyError] that also matches
// [context.DeadlineExceeded]. A cancelled wait returns [context.Canceled]. If
// ctx has already ended, LockContext returns its error without trying.
func LockContext(ctx context.Context, path string, opts ...Option) (*Lock, error) {
	l, err := forPath(path, opts)
	if err != nil {
		return nil, err
	}
	return l.take(ctx)
}

// TryLockFile is like [TryLock] for a file that is already open. The caller
// keeps f and closes it; that does not release the lock. Two calls with the
// same f exclude each other.
//
// The lock is on the file, not on its name, so there is no guard.
func TryLockFile(f *os.File, opts ...Option) (*Lock, error) {
	l, err := forFile(f, opts)
	if err != nil {
		return nil, err
	}
	return l.takeNow()
}

// LockFileContext is like [TryLockFile], but waits as [LockContext] does. Keep
// f open until it returns.
func LockFileContext(ctx context.Context, f *os.File, opts ...Option) (*Lock, error) {
	l, err := forFile(f, opts)
	if err != nil {
		return nil, err
	}
	return l.take(ctx)
}

// Release frees the lock, also for commands that inherited it. The lock file
// stays. Further calls, and calls on a nil Lock, do nothing.
func (l *Lock) Release() error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.held {
		return nil
	}
	l.held = false

	// The marks go first, or the next holder would run into them. Closing alone
	// frees nothing while a child between fork and exec shares the descriptors.
	err := cmp.Or(l.guard.Unmark(), l.drop(&l.file))
	for i := range l.replaced {
		err = cmp.Or(err, l.drop(&l.replaced[i]))
	}
	l.guard.Close()
	for _, f := range l.copies {
		_ = f.Close() // File's caller may have done so
	}
	if err != nil {
		return pathError("unlock", l.path, err)
	}
	return nil
}

// File returns the locked file. For a lock taken on an open file it is that
// file. Otherwise it is open for reading and is closed by Release; closing it
// sooner does not release the lock.
//
// File returns nil after Release, or if the process is out of descriptors.
func (l *Lock) File() *os.File {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.held {
		return nil
	}
	if l.theirs != nil {
		return l.theirs
	}
	if l.view == nil {
		stamp.Clear(l.file.FD)
		l.view, _ = l.copy(l.file.FD)
	}
	return l.view
}

// Inherit makes cmd, which has not been started yet, a holder of the lock too:
// if this process dies, the lock lasts until cmd and its children have ended.
// [Lock.Release] still frees it for all of them.
//
// Inherit adds to cmd.ExtraFiles, at descriptor 10 and above, out of reach of a
// shell script's redirections. On Windows it returns [errors.ErrUnsupported].
func (l *Lock) Inherit(cmd *exec.Cmd) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case !l.held:
		err = errReleased
	case cmd == nil:
		err = errors.New("the command is nil")
	case cmd.Process != nil:
		err = errors.New("the command was already started; call Inherit before Start")
	default:
		err = l.inherit(cmd)
	}
	if err != nil {
		return pathError("inherit", l.path, err)
	}
	return nil
}

// copy duplicates fd as a file that Release closes.
func (l *Lock) copy(fd sys.FD) (*os.File, error) {
	dup, err := sys.Dup(fd, 2)
	if err != nil {
		return nil, err
	}
	if fd == l.file.FD {
		l.guard.Above(dup)
	}
	f := os.NewFile(uintptr(dup), l.path)
	l.copies = append(l.copies, f)
	return f, nil
}
