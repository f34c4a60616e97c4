package joblock

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/joblock/joblock/internal/advice"
	"github.com/joblock/joblock/internal/guard"
	"github.com/joblock/joblock/internal/sys"
)

var (
	// ErrBusy means contention and nothing else: someone else holds the lock, is
	// waiting for it with [Priority], or has a lease on its file. The error that
	// matches it is a [*BusyError].
	ErrBusy = errors.New("lock is busy")

	// ErrLost means that a held lock no longer keeps others out. Stop the work
	// that it protected.
	ErrLost = errors.New("lock was lost")
)

var (
	errReleased  = fmt.Errorf("the lock was released: %w", fs.ErrClosed)
	errQueueFull = errors.New("as many are waiting for it as may")
	errMoved     = errors.New("the file at the path keeps changing; stop what replaces it, or lock another file")
)

// BusyError reports that someone else holds the lock. It matches [ErrBusy], and
// also [context.DeadlineExceeded] if a wait ran out.
type BusyError struct {
	Path    string        // the lock file
	Waited  time.Duration // zero for a try
	Removed bool          // the holder's file is no longer the one at Path

	reason  error // for the message, if there is more to say than "busy"
	expired bool
}

func (e *BusyError) Error() string {
	text := "lock " + e.Path + " is busy"
	if e.Waited > 0 {
		text += " after a wait of " + e.Waited.Round(time.Millisecond).String()
	}
	if e.reason != nil {
		text += ": " + e.reason.Error()
	}
	return text
}

// Is makes [errors.Is] work as [BusyError] describes.
func (e *BusyError) Is(target error) bool {
	return target == ErrBusy || (e.expired && target == context.DeadlineExceeded)
}

// contended reports whether an attempt failed because of another holder.
func contended(err error) bool {
	switch err {
	case sys.ErrHeld, sys.ErrLeased, guard.ErrWriterWaits, errPlacesTaken, errQueueFull:
		return true
	}
	return marked(err)
}

// marked reports whether an attempt failed because of a holder whose file has
// left the path.
func marked(err error) bool { return guard.Marked(err) || err == errPlacesMarked }

// failure is the error of attempts that ended with err.
func (r *request) failure(err error) error {
	if !contended(err) {
		return pathError("lock", r.path, err)
	}
	busy := &BusyError{Path: r.path, Removed: marked(err)}
	if err != sys.ErrHeld {
		busy.reason = err
	}
	return busy
}

// expired returns err, which if it is a BusyError now says that a wait ran out.
func expired(err error, waited time.Duration) error {
	var busy *BusyError
	if errors.As(err, &busy) {
		busy.Waited, busy.expired = waited, true
	}
	return err
}

// pathError is the form of every failure that is not contention.
func pathError(op, path string, err error) error {
	return &fs.PathError{Op: op, Path: path, Err: advice.Add(err)}
}
