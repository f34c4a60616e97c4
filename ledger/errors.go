package ledger

import (
	"errors"
	"log/slog"

	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/ledger/driver"
)

var (
	// ErrNotExecutor skips a run because the job is frozen or is assigned to
	// another host.
	ErrNotExecutor error = &alias{"this host may not start the job", job.ErrSkip}

	// ErrSlotDone skips a run because its scheduled time has had one.
	ErrSlotDone error = &alias{"the run for this scheduled time is done", job.ErrSkip}

	// ErrSlotFailed skips a run because the run for its scheduled time ended
	// badly and may not be repeated. It also matches [ErrSlotDone], but the skip
	// has the exit code 75, and the first such skip of a slot is logged as an error.
	ErrSlotFailed error = &alias{"the run for this scheduled time ended badly", errors.Join(ErrSlotDone, job.ErrSkipFailed)}

	// ErrNotDue skips a run because its scheduled time is from before the job had its
	// [Schedule], or is longer ago than [Within] allows. For a [Slot] that has not
	// come, it also matches [job.ErrSkipFailed].
	ErrNotDue error = &alias{"the job is not due", job.ErrSkip}

	// ErrUnknownOutcome means that a run left no result, so that its slot cannot run
	// until a person has looked and called [Store.Resolve]. Later slots are not held up.
	ErrUnknownOutcome = errors.New("the outcome of a run is unknown")

	// ErrUnreachable means that the server is away. A store has tried again for a few
	// seconds at least before it says so.
	ErrUnreachable = driver.ErrUnreachable

	// ErrNoJob means that the store has no record of a job.
	ErrNoJob = errors.New("no host has tried a job of that name")
)

var errClosed = errors.New("the store is closed")

// alias is an error that matches another without repeating its text.
type alias struct {
	text    string
	matches error
}

func (a *alias) Error() string { return a.text }
func (a *alias) Unwrap() error { return a.matches }

// skipAt is the error of a skip whose record has a level of its own.
type skipAt struct {
	level slog.Level
	error
}

func (s skipAt) Level() slog.Level { return s.level }
func (s skipAt) Unwrap() error     { return s.error }
