package pglock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/joblock/joblock/job"
)

// Job returns the lock of the job with this name, for [job.Run] or [job.Main].
// A name is any text of up to 512 bytes; space around it does not count. A bad
// name or option makes every run [job.LockFailed].
func (s *Store) Job(name string, opts ...JobOption) job.Locker {
	l := &locker{store: s}
	l.name, l.err = cleanName("job", name)
	for _, opt := range opts {
		if opt != nil {
			opt(l)
		}
	}
	if l.slot != nil && l.schedule != nil {
		l.err = errors.New("a job takes Slot or Schedule, not both")
	}
	return l
}

// A JobOption changes when a job may start. A nil JobOption changes nothing.
type JobOption func(*locker)

// Slot runs the job at most once for the scheduled time t, whichever host tries.
// A run that ends, well or badly, uses its slot up; later ones are skipped with
// [ErrSlotDone].
func Slot(t time.Time) JobOption {
	return func(l *locker) {
		if l.slot = &t; t.IsZero() {
			l.err = errors.New("the slot is the zero time")
		}
	}
}

// Schedule is [Slot] for a job that cron starts, which passes no scheduled time.
// The slot is the latest time that spec names by the server's clock, allowing
// for a host that is up to ten seconds early.
//
// The spec has the five fields of the crontab line, or is a word such as @daily.
// It is in this host's time zone, unless it starts like "CRON_TZ=Europe/Oslo ".
// Hosts whose zones give different times get an error, not a run each.
func Schedule(spec string) JobOption {
	return func(l *locker) {
		var err error
		l.schedule, err = parseSchedule(spec)
		l.err = cmp.Or(l.err, err)
	}
}

// Repeatable lets the job start after a run with an unknown outcome, also for
// the same slot, without [Store.Resolve]. It is for jobs that do no harm if they
// run twice.
func Repeatable() JobOption { return func(l *locker) { l.repeatable = true } }

type tokenKey struct{}

// Token returns the fencing token of the run that ctx belongs to. Each run of a
// job has a greater one than all before it, so a system that remembers the
// greatest it has seen can refuse the writes of a holder that was overtaken.
func Token(ctx context.Context) (int64, bool) {
	token, ok := ctx.Value(tokenKey{}).(int64)
	return token, ok
}

type locker struct {
	store      *Store
	name       string
	slot       *time.Time
	schedule   *schedule
	repeatable bool
	err        error // about the arguments
}

func (l *locker) String() string { return "pglock:" + l.name }

func (l *locker) Acquire(ctx context.Context, wait time.Duration) (job.Held, error) {
	if l.err != nil {
		return nil, fmt.Errorf("pglock: %w", l.err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.store.closed, cancel)()

	r := newRun(l)
	if err := r.acquire(ctx, wait); err != nil {
		r.abandon()
		return nil, fmt.Errorf("pglock: job %q: %w", l.name, cmp.Or(context.Cause(l.store.closed), err))
	}
	return r, nil
}
