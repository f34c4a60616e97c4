package joblock

import (
	"fmt"
	"io/fs"
	"time"

	"github.com/joblock/joblock/internal/inspect"
)

// Status is the state of a lock at one moment.
type Status struct {
	Held    bool
	Shared  bool // held, and by shared holders only
	Removed bool // a holder's file is no longer the one at the path

	// Holders are the live processes that have the lock, oldest first. A held
	// lock has none if they are out of sight: on another NFS client, in another
	// PID namespace, or another user's that the kernel does not name.
	Holders []Holder
}

// Holder is a process that took a lock or inherited it.
type Holder struct {
	PID     int
	Command string // its arguments, joined by spaces

	// Since is when the lock was taken, if this package took it. It is when
	// the process started for other programs, for a lock taken with NoGuard
	// outside the package job, and for another user's process unless the
	// caller is root.
	Since time.Time

	Shared bool
	Fcntl  bool // a record lock, not a flock(2) lock
}

// Inspect says whether the lock on path is held, and by whom, whichever program
// took it. It never takes the lock and never creates the file; a missing file
// is a free lock. The answer is for people and monitors, and may be out of date
// at once: to act on it, take the lock.
//
// An error means that Inspect cannot tell, and says why. It cannot
//
//   - on systems other than Linux ([errors.ErrUnsupported]);
//   - if it finds no holder, but one could be out of its sight: outside the
//     container that it runs in, or on another machine that mounts a network
//     file system other than NFS.
//
// It sees the holder of a removed file only through the guard. While the process
// that took the lock still has it, Inspect may leave out one that inherited it:
// if that one moved its descriptor, or if process IDs have gone full circle.
func Inspect(path string) (Status, error) {
	found, err := inspect.Path(path, inspect.Heirs)
	if err != nil {
		return Status{}, &fs.PathError{Op: "inspect", Path: path, Err: fmt.Errorf("cannot tell: %w", err)}
	}
	status := Status{Held: found.Held, Shared: found.Shared, Removed: found.Removed}
	for _, h := range found.Holders {
		status.Holders = append(status.Holders, Holder{PID: h.PID, Command: h.Command, Since: h.Since, Shared: h.Shared, Fcntl: h.Fcntl})
	}
	return status, nil
}
