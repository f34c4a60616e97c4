package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/pglock"
)

// run runs a command as a job, and exits.
func (in *invocation) run(args []string) error {
	var (
		schedule   = in.String("schedule", "", "run once for each time of this crontab `expression`")
		slot       = in.String("slot", "", "run once for this `time`, such as 2027-01-31T03:00:00Z")
		repeatable = in.Bool("repeatable", false, "start even if the last run's outcome is unknown")
		wait       = in.Duration("wait", 0, "wait this long for a live run (default: skip)")
		standby    = in.Bool("standby", false, "wait without end")
		limit      = in.Duration("limit", 0, "stop the command after this long (default: never)")
		grace      = in.Duration("grace", 10*time.Second, "time from SIGTERM to SIGKILL")
		overdue    = in.Duration("overdue", 0, "fail, not skip, if the live run is older than this")
		skipCode   = in.Int("skip-code", 0, "exit code of a skip (default 0, or 75 after a wait)")
		lease      = in.Duration("lease", 30*time.Second, "how long a silent run counts as live")
		quiet      = in.BoolP("quiet", "q", false, "log only failures")
	)
	args, err := in.upToArgument(args)
	if err != nil {
		return err
	} else if len(args) == 0 {
		return usageError("run needs a job and a command")
	}
	name := args[0]
	if args, err = in.upToArgument(args[1:]); err != nil {
		return err
	} else if len(args) == 0 {
		return usageError("run needs a command after the job")
	}

	l := &lazyLocker{in: in, name: name, lease: *lease}
	if in.Changed("schedule") {
		l.opts = append(l.opts, pglock.Schedule(*schedule))
	}
	if in.Changed("slot") {
		t, err := time.Parse(time.RFC3339, strings.TrimSpace(*slot))
		if err != nil {
			return usageError("--slot needs a time with its zone, such as 2027-01-31T03:00:00Z")
		}
		l.opts = append(l.opts, pglock.Slot(t))
	}
	if *repeatable {
		l.opts = append(l.opts, pglock.Repeatable())
	}
	if *standby {
		*wait = job.Forever
	}
	opts := []job.Option{job.Wait(*wait), job.Limit(*limit), job.Grace(*grace), job.Overdue(*overdue), job.Logger(in.logger(*quiet))}
	if in.Changed("skip-code") {
		opts = append(opts, job.SkipCode(*skipCode))
	}

	job.Main(l, func(ctx context.Context) error {
		token, _ := pglock.Token(ctx)
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Stdin, cmd.Env = os.Stdin, append(os.Environ(), "PGLOCK_TOKEN="+strconv.FormatInt(token, 10))
		return job.Command(cmd)(ctx)
	}, opts...)
	return nil
}

func (in *invocation) logger(quiet bool) *slog.Logger {
	options := &slog.HandlerOptions{}
	if quiet {
		options.Level = slog.LevelError
	}
	if in.json {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

// lazyLocker opens the store within the run, so that a failure to connect has a
// log record and an exit code like any other failure of the lock.
type lazyLocker struct {
	in    *invocation
	name  string
	lease time.Duration
	opts  []pglock.JobOption
}

func (l *lazyLocker) String() string { return fmt.Sprintf("pglock:%.512s", strings.TrimSpace(l.name)) }

func (l *lazyLocker) Acquire(ctx context.Context, wait time.Duration) (job.Held, error) {
	store, err := l.in.open(ctx, pglock.Lease(l.lease))
	if err != nil {
		return nil, err
	}
	return store.Job(l.name, l.opts...).Acquire(ctx, wait)
}
