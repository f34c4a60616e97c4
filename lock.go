package joblock

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"sync"

	"github.com/joblock/joblock/internal/stamp"
	"github.com/joblock/joblock/internal/sys"
)

// Lock is one acquisition of a lock. It lasts until [Lock.Release] or the end
// of the process, even if nothing refers to it any more. Its methods may be
// called from any goroutine.
type Lock struct {
	request *request

	mu        sync.Mutex // guards the fields below
	place     *claim     // under AtMost, the one that this holder has
	claim     *claim     // nil after Release
	handle    *Handle    // gets the claim back; nil once its descriptors are shared with someone
	lost      error      // Refresh's verdict, which is final
	copies    copies     // of the claim's descriptors
	oldCopies []copies   // of descriptors that Refresh has since replaced
}

// TryLock takes the lock on path if it is free, and otherwise returns a
// [*BusyError] at once.
//
// The path may be a regular file, which is created if it is missing and never
// written or removed, or a directory. A symlink is followed. Trailing slashes
// and a trailing line ending are not part of the name. Any failure other than
// contention is a [*fs.PathError].
func TryLock(path string, opts ...Option) (*Lock, error) {
	r, err := requestForPath(path, opts)
	if err != nil {
		return nil, err
	}
	return newTaker(r).tryLock()
}

// LockContext is like [TryLock], but waits for the lock until ctx ends or a
// [Timeout] passes.
//
// A wait that runs out is a [*BusyError] that also matches
// [context.DeadlineExceeded]; one that [MaxWaiters] turns away does not. A
// cancelled wait returns [context.Canceled]. If ctx has already ended,
// LockContext returns its error without trying.
func LockContext(ctx context.Context, path string, opts ...Option) (*Lock, error) {
	r, err := requestForPath(path, opts)
	if err != nil {
		return nil, err
	}
	return newTaker(r).lockContext(ctx)
}

// TryLockFile is like [TryLock] for a file that is already open. The caller
// keeps f and closes it; that does not release the lock. Two calls with the
// same f exclude each other.
//
// The lock is on the file, not on its name, so there is no guard.
func TryLockFile(f *os.File, opts ...Option) (*Lock, error) {
	r, err := requestForFile(f, opts)
	if err != nil {
		return nil, err
	}
	return newTaker(r).tryLock()
}

// LockFileContext is like [TryLockFile], but waits as [LockContext] does. Keep
// f open until it returns.
func LockFileContext(ctx context.Context, f *os.File, opts ...Option) (*Lock, error) {
	r, err := requestForFile(f, opts)
	if err != nil {
		return nil, err
	}
	return newTaker(r).lockContext(ctx)
}

// Release frees the lock, also for commands that inherited it. The lock file
// stays. Further calls, and calls on a nil Lock, do nothing.
func (l *Lock) Release() error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.claim == nil {
		return nil
	}
	// Closing the place wakes the next waiter, so it is closed once all is free
	// and its copies are gone.
	var err error
	if l.place != nil {
		err = l.place.unlock()
		defer l.place.close()
	}
	err = cmp.Or(l.handle.putBack(l.claim), err)
	l.claim, l.place = nil, nil
	l.copies.close()
	for _, c := range l.oldCopies {
		c.close()
	}
	if err != nil {
		return pathError("unlock", l.request.path, err)
	}
	return nil
}

// File returns the locked file. For a lock taken on an open file it is that
// file. Otherwise it is open for reading and is closed by Release; closing it
// sooner does not release the lock. After [Lock.Refresh] has moved to a new file,
// File returns that one, and the old one is closed four moves later.
//
// File returns nil after Release, or if the process is out of descriptors.
func (l *Lock) File() *os.File {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.claim == nil {
		return nil
	}
	if l.request.openFile != nil {
		return l.request.openFile
	}
	if l.copies.view == nil {
		l.handle = nil
		stamp.Clear(l.claim.file.FD)
		l.copies.view, _ = duplicate(l.claim.file.FD, l.request.path)
	}
	return l.copies.view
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
	case l.claim == nil:
		err = errReleased
	case cmd == nil:
		err = errors.New("the command is nil")
	case cmd.Process != nil:
		err = errors.New("the command was already started; call Inherit before Start")
	default:
		l.handle = nil
		err = l.inherit(cmd)
	}
	if err != nil {
		return pathError("inherit", l.request.path, err)
	}
	return nil
}

// descriptors lists what a child must have to hold the lock.
func (l *Lock) descriptors() []sys.FD {
	if l.place == nil {
		return l.claim.descriptors()
	}
	return append(l.claim.descriptors(), l.place.descriptors()...)
}
