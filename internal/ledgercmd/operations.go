package ledgercmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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

// operate opens the store and calls op, for a command whose first argument is a job.
func (in invocation) operate(op operation) error {
	return in.withStore(context.Background(), 0, in.suggesting(op))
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
	return in.withStore(ctx, job.Forever, in.suggesting(op))
}

// withStore opens the store, waiting for up to patience for a server that is away, and
// calls op. SIGINT and SIGTERM end op's context.
func (in invocation) withStore(ctx context.Context, patience time.Duration, op operation) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	store, err := in.openWithin(ctx, patience)
	if err != nil {
		return err
	}
	defer store.Close()
	return op(ctx, store)
}

// suggesting returns op with help for a mistyped job in the first argument.
func (in invocation) suggesting(op operation) operation {
	return func(ctx context.Context, s *ledger.Store) error { return withSuggestion(ctx, s, in.Arg(0), op(ctx, s)) }
}

// withSuggestion adds the nearest name to the error for a job that does not exist.
func withSuggestion(ctx context.Context, s *ledger.Store, name string, err error) error {
	if !errors.Is(err, ledger.ErrNoJob) {
		return err
	}
	jobs, _ := s.List(ctx) // err is the one to report
	names := make([]string, len(jobs))
	for i, status := range jobs {
		names[i] = status.Name
	}
	return fmt.Errorf("%w%s", err, cli.Suggestion(name, names))
}

const listNotes = `RUNS has a mark for each of the latest runs, the newest last: + succeeded,
x failed, t timed out, c cancelled, l lost, ? unknown, > running.`

func list(in invocation) error {
	if _, err := in.arguments(0); err != nil {
		return err
	}
	return in.withJobs(func(jobs []ledger.Status) error { return show(in, jobs, listPage) })
}

// withJobs calls use with every job. A damaged record is an error, but it does not
// hide the other jobs.
func (in invocation) withJobs(use func([]ledger.Status) error) error {
	return in.withStore(context.Background(), 0, func(ctx context.Context, s *ledger.Store) error {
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
		return show(in, status, statusPage)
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
		return show(in, history, historyPage)
	})
}

const resolveNotes = `First see what the run did, and make sure that its process is gone. "done" uses
its slot up, and "retry" lets the slot run again. Without --slot, the decision
is on the latest run that needs one.

Two more decisions are about the job's schedule: "rezone" accepts that it is now
read in another time zone, and "unschedule" drops it.`

func resolve(in invocation) error {
	slotText := in.String("slot", "", "the slot's date or `time`, as status shows it")
	args, err := in.arguments(2)
	if err != nil {
		return err
	}
	name, decision := args[0], ledger.Decision(strings.ToLower(strings.TrimSpace(args[1])))
	switch onRun := decision == ledger.Done || decision == ledger.Retry; {
	case !onRun && decision != ledger.Rezone && decision != ledger.Unschedule:
		return cli.Usagef("the decision must be %s, %s, %s or %s", ledger.Done, ledger.Retry, ledger.Rezone, ledger.Unschedule)
	case !in.Changed("slot"):
		return in.operate(in.thenStatus(name, func(ctx context.Context, s *ledger.Store) error { return s.Resolve(ctx, name, decision) }))
	case !onRun:
		return cli.Usagef("--slot goes only with %s and %s", ledger.Done, ledger.Retry)
	}
	typed, err := parseSlot(*slotText)
	if err != nil {
		return err
	}
	return in.operate(in.thenStatus(name, func(ctx context.Context, s *ledger.Store) error {
		slot, err := typed.of(ctx, s, name)
		if err != nil {
			return err
		}
		return s.ResolveSlot(ctx, name, slot, decision)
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
		return show(in, map[string]string{"forgotten": args[0]}, func(p *page, _ map[string]string) { p.fact("forgotten", args[0]) })
	})
}
