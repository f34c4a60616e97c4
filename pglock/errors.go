package pglock

import (
	"errors"

	"github.com/joblock/joblock/job"
)

var (
	// ErrNotExecutor skips a run because the job is frozen or is assigned to
	// another host.
	ErrNotExecutor = error(skip("this host may not start the job"))

	// ErrSlotDone skips a run because its scheduled time has had one.
	ErrSlotDone = error(skip("the run for this scheduled time is done"))

	// ErrUnknownOutcome means that the last run's lease expired without a
	// result. A person has to look, and then call [Store.Resolve].
	ErrUnknownOutcome = errors.New("the outcome of the last run is unknown")
)

type skip string

func (s skip) Error() string { return string(s) }
func (skip) Unwrap() error   { return job.ErrSkip }
