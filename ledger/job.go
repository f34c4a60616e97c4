package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/joblock/joblock/internal/schedule"
	"github.com/joblock/joblock/internal/tail"
	"github.com/joblock/joblock/job"
)

// Job returns the lock of the job with this name, for [job.Run] or [job.Main].
// A name is any text of up to 512 bytes; space around it does not count. A bad
// name or option makes every run [job.LockFailed].
func (s *Store) Job(name string, opts ...JobOption) job.Locker {
	l := &locker{store: s, jobSettings: jobSettings{attempts: 1}}
	l.name, l.err = cleanName("job", name)
	for _, opt := range opts {
		if opt != nil {
			opt(&l.jobSettings)
		}
	}
	l.err = cmp.Or(l.err, l.conflict())
	return l
}

// A JobOption changes when a job may start. A nil JobOption changes nothing.
type JobOption func(*jobSettings)

type jobSettings struct {
	slots    schedule.Slots // nil for a job that may run at any time
	attempts int
	within   time.Duration // zero for no limit

	repeatable, stopOnUnknown, force bool

	paced bool  // a slot's runs have pauses between them, as under Serve
	err   error // about the arguments
}

// conflict returns an error for options that do not go together.
func (j *jobSettings) conflict() error {
	switch {
	case j.repeatable && j.stopOnUnknown:
		return errors.New("a job cannot both be Repeatable and StopOnUnknown")
	case j.within > 0 && j.slots == nil && !j.force:
		return errors.New("a job needs Slot, Schedule or Every to have Within")
	}
	return nil
}

func (j *jobSettings) setSlots(s schedule.Slots, err error) {
	if j.slots != nil {
		err = errors.New("a job takes only one of Slot, Schedule and Every")
	}
	j.slots, j.err = s, cmp.Or(j.err, err)
}

// Slot runs the job once for the scheduled time t, whichever process or host
// tries. After a success, later starts for t are skipped with [ErrSlotDone];
// after a failure with [ErrSlotFailed], unless [Attempts] are left.
//
// A start before t waits for it, for ten seconds or for its [job.Wait]. If that is
// not enough it is skipped with [ErrNotDue], which is logged as an error.
func Slot(t time.Time) JobOption {
	return func(j *jobSettings) { j.setSlots(schedule.NewFixed(t)) }
}

// Schedule is [Slot] for a job that cron or a scheduler starts without passing
// the scheduled time. The slot is the latest time that spec names by the server's
// clock. A start that is early by up to ten seconds, or by a quarter of the gap
// between two slots if that is less, waits for the coming slot.
//
// A schedule counts from the first start that has it. For a slot that was more than
// five minutes old by then, starts are skipped with [ErrNotDue].
//
// The spec means what it means to cron. It has the five fields of a crontab line,
// or six with the seconds first, or is a word such as @daily, or is like
// "@every 90s" (see [Every]). It is in this host's time zone, unless it starts
// like "CRON_TZ=Europe/Oslo ". Hosts whose zones give different times get an
// error, not a run each.
func Schedule(spec string) JobOption {
	s, err := schedule.Parse(spec)
	return func(j *jobSettings) { j.setSlots(s, err) }
}

// Every is [Schedule] with a slot at each multiple of d since the Unix epoch, so
// Every(24*time.Hour) begins a slot at midnight UTC. The job runs once in each
// period, and so also at its first start. The least d is a millisecond.
func Every(d time.Duration) JobOption {
	return func(j *jobSettings) { j.setSlots(schedule.NewInterval(d)) }
}

// Repeatable is for a job that does no harm if it runs twice. A slot may then run
// again without [Store.Resolve] after a run that was cancelled, lost its lock or has
// an unknown outcome, and a start does not wait to hear from a silent holder.
func Repeatable() JobOption { return func(j *jobSettings) { j.repeatable = true } }

// StopOnUnknown lets no run of the job start while one with an unknown outcome waits
// for [Store.Resolve]. Without it, only that run's slot waits.
func StopOnUnknown() JobOption { return func(j *jobSettings) { j.stopOnUnknown = true } }

// Within lets no run start later than d after its slot. Such a start is skipped with
// [ErrNotDue].
func Within(d time.Duration) JobOption {
	return func(j *jobSettings) {
		if j.within = d; d <= 0 {
			j.err = cmp.Or(j.err, fmt.Errorf("no run can start within %v of its slot", d))
		}
	}
}

// Force runs the job for its slot whatever the slot's runs and its age say, but never
// beside a live run or through a gate. If no other option names the slot, it is the
// latest of the schedule that the job has on record. A forced run that fails is not
// followed by further [Attempts].
func Force() JobOption { return func(j *jobSettings) { j.force = true } }

// Attempts lets a slot have up to n runs until one succeeds. The default is 1. Each
// attempt needs a start of its own, which [Serve] makes. A run that was told to stop
// and reported no error may have finished, and is not repeated.
func Attempts(n int) JobOption {
	return func(j *jobSettings) {
		if j.attempts = n; n < 1 || n > keptRuns {
			j.err = cmp.Or(j.err, fmt.Errorf("%d attempts are not from 1 to %d", n, keptRuns))
		}
	}
}

type runKey struct{}

// runValues is what a job's context says of its run.
type runValues struct {
	run    entry
	slot   time.Time
	output *tail.Writer
}

// Token returns the fencing token of the run that ctx belongs to. Each run of a
// job has a greater one than all before it, so a system that remembers the
// greatest it has seen can refuse the writes of a holder that was overtaken.
func Token(ctx context.Context) (int64, bool) {
	run, ok := ctx.Value(runKey{}).(runValues)
	return run.run.Token, ok
}

// ScheduledFor returns the slot of the run that ctx belongs to, such as the day
// to bill, and false if it has none. The time is in the zone of the [Schedule] or
// of the time given to [Slot], and in UTC for [Every].
func ScheduledFor(ctx context.Context) (time.Time, bool) {
	run, _ := ctx.Value(runKey{}).(runValues)
	return run.slot, !run.slot.IsZero()
}

type locker struct {
	jobSettings
	store *Store
	name  string
}

func (l *locker) String() string { return l.store.backend.String() + ":" + l.name }

// Identity names the job by its live run, which no other job or store has. The store's
// address would not do, since two processes may spell it differently.
func (l *locker) Identity(ctx context.Context) string {
	values, _ := ctx.Value(ownRunKey{l.store, l.name}).(runValues)
	run := values.run
	if run.Token == 0 {
		run, _ = l.liveRun(ctx)
	}
	if run.Token == 0 {
		return ""
	}
	return fmt.Sprint(l.name, run.Token, run.Started.UnixMicro(), run.PID)
}

// ownRunKey is the context key for one job's run. Jobs can nest, and runKey finds only
// the innermost.
type ownRunKey struct {
	store *Store
	name  string
}

func (l *locker) Holder(ctx context.Context) *job.BusyError {
	if run, now := l.liveRun(ctx); run.Token != 0 {
		return run.busy(now)
	}
	return nil
}

// liveRun returns the job's live run and the server's time, or zeros.
func (l *locker) liveRun(ctx context.Context) (run entry, now time.Time) {
	_ = l.store.use(ctx, func(ctx context.Context) error {
		v, err := l.store.load(ctx, l.name)
		if err == nil && v.record.Last.State == Running {
			run, now = v.record.Last, v.earliest()
		}
		return err
	})
	return run, now
}

func (l *locker) Acquire(ctx context.Context, wait time.Duration) (job.Held, error) {
	return newAttempt(l, wait).make(ctx)
}
