package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"time"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/pgroup"
)

// Outcome is how a run ended. The zero value is none of the outcomes.
type Outcome int

// Once the job's context has ended, the reason for that decides the outcome,
// whatever the job returns. Lost comes before all others.
const (
	Succeeded  Outcome = iota + 1 // the job returned nil
	Failed                        // the job returned an error, of whatever kind
	Skipped                       // the lock was busy, or the Locker said to skip
	Stuck                         // the lock was busy, and its holder is Overdue
	LockFailed                    // anything else kept the lock from being taken
	TimedOut                      // the Limit passed
	Lost                          // the lock was lost while the job ran
	Canceled                      // the caller's context ended, or Main got a signal
)

// String returns the outcome as the log has it, such as "timed_out".
func (o Outcome) String() string {
	if o < Succeeded || o > Canceled {
		return fmt.Sprintf("Outcome(%d)", int(o))
	}
	return [...]string{"succeeded", "failed", "skipped", "stuck", "lock_failed", "timed_out", "lost", "canceled"}[o-1]
}

// Result is the account of one run.
type Result struct {
	Outcome Outcome

	// Err is nil only for Succeeded. It matches the cause: the job's own error,
	// joblock.ErrBusy (as a *BusyError if the holder is known), joblock.ErrLost,
	// a context's error, or the Locker's.
	Err error

	// ReleaseErr is why the lock could not be released cleanly.
	ReleaseErr error

	Waited time.Duration // until the lock was acquired, or not
	Ran    time.Duration // from then until the job returned

	skipCode int
}

// Exit codes, from sysexits.h and timeout(1).
const (
	exitCannotCreate = 73
	exitIOError      = 74
	exitTryAgain     = 75
	exitTimedOut     = 124
)

// ExitCode returns the code that [Main] exits with.
//
//	Succeeded    0, or 74 if the release failed
//	Failed       a command's status as a shell gives it (126, 127, 128+signal), else 1
//	Skipped      0, or 75 after a Wait that ran out; SkipCode sets both
//	Stuck        75
//	LockFailed   73
//	TimedOut     124
//	Lost         74
//	Canceled     128+signal, else 1
func (r Result) ExitCode() int {
	var (
		exited    *exec.ExitError
		unstarted *startError
		signaled  signalError
	)
	switch r.Outcome {
	case Succeeded:
		if r.ReleaseErr != nil {
			return exitIOError
		}
		return 0
	case Failed:
		if errors.As(r.Err, &unstarted) {
			return unstarted.code
		} else if errors.As(r.Err, &exited) && exited.ProcessState != nil {
			return pgroup.ExitCode(exited.ProcessState)
		}
	case Skipped:
		return r.skipCode
	case Stuck:
		return exitTryAgain
	case LockFailed:
		return exitCannotCreate
	case TimedOut:
		return exitTimedOut
	case Lost:
		return exitIOError
	case Canceled:
		if errors.As(r.Err, &signaled) {
			return 128 + stopSignals[signaled.signal]
		}
	}
	return 1
}

// log writes the run's record.
func (r Result) log(ctx context.Context, logger *slog.Logger, l Locker) {
	level := slog.LevelError
	if (r.Outcome == Succeeded || r.Outcome == Skipped) && r.ReleaseErr == nil {
		level = slog.LevelInfo
	}
	attrs := append(make([]slog.Attr, 0, 8), slog.String("outcome", r.Outcome.String()))
	if l != nil {
		attrs = append(attrs, slog.String("lock", l.String()))
	}
	attrs = append(attrs, slog.Duration("waited", r.Waited), slog.Duration("ran", r.Ran))

	var busy *BusyError
	if (r.Outcome == Skipped || r.Outcome == Stuck) && errors.As(r.Err, &busy) {
		attrs = append(attrs, slog.String("holder", cmp.Or(busy.Holder, "unknown")))
		if !busy.Since.IsZero() {
			attrs = append(attrs, slog.Duration("held_for", time.Since(busy.Since).Round(time.Millisecond)))
		}
		attrs = append(attrs, slog.String("reason", cmp.Or(busy.Err, joblock.ErrBusy).Error()))
	} else if r.Err != nil {
		attrs = append(attrs, slog.String("reason", r.Err.Error()))
	}
	if r.ReleaseErr != nil {
		attrs = append(attrs, slog.String("release_error", r.ReleaseErr.Error()))
	}
	logger.LogAttrs(ctx, level, "job", attrs...)
}
