package ledgercmd

import (
	"cmp"
	"context"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/joblock/joblock/internal/cli"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/ledger"
)

// An operation is the work of a command on the open store.
type operation func(context.Context, *ledger.Store) error

// operate opens the store and calls op. SIGINT and SIGTERM end op's context.
func (in invocation) operate(op operation) error {
	return in.operateWithin(context.Background(), 0, op)
}

// await is like operate for a command that waits, also for a server that is away.
// A timeout of zero is none.
func (in invocation) await(timeout time.Duration, op operation) error {
	ctx := context.Background()
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	return in.operateWithin(ctx, job.Forever, op)
}

func (in invocation) operateWithin(ctx context.Context, patience time.Duration, op operation) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	store, err := in.openWithin(ctx, patience)
	if err != nil {
		return err
	}
	defer store.Close()
	return op(ctx, store)
}

const listNotes = `RUNS has a mark for each of the latest runs, the newest last: + succeeded,
x failed, t timed out, c cancelled, l lost, ? unknown, > running.`

func list(in invocation) error {
	if _, err := in.arguments(0); err != nil {
		return err
	}
	return in.withJobs(func(jobs []ledger.Status) error { return show(in, jobs, listTable) })
}

// withJobs calls use with every job. A damaged record is an error, but it does not
// hide the other jobs.
func (in invocation) withJobs(use func([]ledger.Status) error) error {
	return in.operate(func(ctx context.Context, s *ledger.Store) error {
		jobs, err := s.List(ctx)
		if err != nil && len(jobs) == 0 {
			return err
		}
		return cmp.Or(use(jobs), err)
	})
}

func status(in invocation) error {
	args, err := in.arguments(1)
	if err != nil {
		return err
	}
	return in.operate(in.thenStatus(args[0], func(context.Context, *ledger.Store) error { return nil }))
}

// thenStatus returns an operation that takes a step and then shows the job.
func (in invocation) thenStatus(name string, step operation) operation {
	return func(ctx context.Context, s *ledger.Store) error {
		if err := step(ctx, s); err != nil {
			return err
		}
		// A step that was taken must not look failed because --timeout has just passed.
		status, err := s.Status(context.WithoutCancel(ctx), name)
		if err != nil {
			return err
		}
		return show(in, status, statusTable)
	}
}

func history(in invocation) error {
	limit := in.IntP("limit", "n", 20, "how many runs and steps to show")
	args, err := in.arguments(1)
	if err != nil {
		return err
	} else if *limit == 0 {
		return cli.Usagef("--limit must be at least 1")
	}
	return in.operate(func(ctx context.Context, s *ledger.Store) error {
		history, err := s.History(ctx, args[0], *limit)
		if err != nil {
			return err
		}
		return show(in, history, historyTable)
	})
}

const resolveNotes = `First see what the run did, and make sure that its process is gone. "done" uses
its scheduled time up. "retry" lets that time run again, also after a failure.

A third decision, "rezone", accepts that the job's schedule is now read in another
time zone.`

func resolve(in invocation) error {
	args, err := in.arguments(2)
	if err != nil {
		return err
	}
	decision := ledger.Decision(strings.ToLower(strings.TrimSpace(args[1])))
	if decision != ledger.Done && decision != ledger.Retry && decision != ledger.Rezone {
		return cli.Usagef("the decision must be %s, %s or %s", ledger.Done, ledger.Retry, ledger.Rezone)
	}
	return in.operate(in.thenStatus(args[0], func(ctx context.Context, s *ledger.Store) error {
		return s.Resolve(ctx, args[0], decision)
	}))
}

const forgetNotes = `This is for a job that is gone. If it starts again it is a new job, and runs for
a scheduled time that was done. A job that is running is refused.`

func forget(in invocation) error {
	args, err := in.arguments(1)
	if err != nil {
		return err
	}
	return in.operate(func(ctx context.Context, s *ledger.Store) error {
		if err := s.Forget(ctx, args[0]); err != nil {
			return err
		}
		return show(in, map[string]string{"forgotten": args[0]}, func(t cli.Table, _ map[string]string) { t.Row("forgotten:", args[0]) })
	})
}
