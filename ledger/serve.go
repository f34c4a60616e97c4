package ledger

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/schedule"
	"github.com/joblock/joblock/internal/wait"
	"github.com/joblock/joblock/job"
)

// Serve runs fn for each slot of l, as [job.Run] would, until ctx ends. Any number of
// replicas may serve one job, and one of them runs each slot. The latest slot is made
// up for if it was missed. The pause before a further attempt is a twentieth of the gap
// between two slots, five minutes at most, and then doubles up to an hour.
//
// l must come from [Store.Job], with [Schedule] or [Every]. If it does not, or an
// option is bad, Serve returns an error at once. Otherwise it returns nil after ctx
// has ended and fn has returned, or an error if the store is closed.
//
// It logs and reports each run, and once for each slot what keeps that from running,
// but no ordinary skip. It waits for a live run, a gate or a server as long as it
// takes, so [job.Wait] and [job.Overdue] have no effect.
func Serve(ctx context.Context, l job.Locker, fn func(context.Context) error, opts ...job.Option) error {
	s, err := newService(l, fn, opts)
	if err != nil {
		return fmt.Errorf("ledger: cannot serve: %w", err)
	}
	for patience := time.Duration(0); ctx.Err() == nil; {
		a := newAttempt(s.locker, patience)
		held, err := a.make(ctx)
		patience = 0
		switch {
		case errors.Is(err, errClosed):
			return err
		case err == nil:
			if s.run(ctx, held, nil).Outcome == job.Succeeded {
				s.rest(ctx, a, time.Hour)
			}
		case ctx.Err() != nil:
		case errors.Is(err, joblock.ErrBusy), errors.Is(err, ErrNotExecutor), errors.Is(err, ErrUnreachable):
			s.complain(ctx, a, err)
			patience = job.Forever
		case errors.Is(err, job.ErrSkip) && !errors.Is(err, job.ErrSkipFailed):
			s.complain(ctx, a, err)
			s.rest(ctx, a, time.Hour)
		default:
			s.complain(ctx, a, err)
			s.rest(ctx, a, time.Minute) // a person may be about to put it right
		}
	}
	return nil
}

// service is one call of Serve.
type service struct {
	locker     *locker
	slots      schedule.Recurring
	fn         func(context.Context) error
	opts       []job.Option
	complained complaint // the last one
}

// A complaint identifies a refusal, so that the same one is not logged twice in a row.
type complaint struct {
	slot        int64
	unreachable bool
}

func newService(l job.Locker, fn func(context.Context) error, opts []job.Option) (*service, error) {
	given, ok := l.(*locker)
	if !ok {
		return nil, errors.New("the Locker is not from Store.Job")
	}
	slots, ok := given.slots.(schedule.Recurring)
	switch {
	case given.err != nil:
		return nil, given.err
	case !ok:
		return nil, fmt.Errorf("the job %q has neither Schedule nor Every", given.name)
	case given.force:
		return nil, fmt.Errorf("with Force, the job %q would run without end", given.name)
	case fn == nil:
		return nil, errors.New("the job's function is nil")
	}
	paced := *given
	paced.paced = true
	return &service{locker: &paced, slots: slots, fn: fn, opts: opts}, job.Validate(opts...)
}

// run hands the result of an attempt, held or err, to job.Run, which calls the function
// if there is a lock, and logs and reports either way.
func (s *service) run(ctx context.Context, held job.Held, err error) job.Result {
	l := &attempted{locker: s.locker, held: held, err: err}
	result := job.Run(ctx, l, s.fn, s.opts...)
	if l.held != nil { // ctx has ended this very moment
		_ = l.held.Release(job.Canceled) // the result already says that the run was cancelled
	}
	return result
}

// attempted is a Locker whose one Acquire has been made.
type attempted struct {
	*locker
	held job.Held
	err  error
}

func (l *attempted) Acquire(context.Context, time.Duration) (held job.Held, err error) {
	held, l.held = l.held, nil
	return held, l.err
}

// complain logs and reports a refusal that needs attention.
func (s *service) complain(ctx context.Context, a *attempt, err error) {
	var chosen skipAt
	loud := errors.Is(err, job.ErrSkipFailed) || (!errors.Is(err, job.ErrSkip) && !errors.Is(err, joblock.ErrBusy))
	if errors.As(err, &chosen) {
		loud = chosen.level > slog.LevelInfo
	}
	slot, _ := s.slots.At(a.now())
	if c := (complaint{slot.UnixMicro(), errors.Is(err, ErrUnreachable)}); loud && c != s.complained {
		s.complained = c
		s.run(ctx, nil, err)
	}
}

// rest sleeps until shortly before the next slot, or for longest if that is less. The next
// attempt then waits for the slot itself, by the server's clock.
func (s *service) rest(ctx context.Context, a *attempt, longest time.Duration) {
	now, slot := a.now(), a.slot
	if slot.IsZero() {
		slot, _ = s.slots.At(now)
	}
	next := s.slots.Next(slot)
	_, earliness := s.slots.At(next)

	ctx, cancel := context.WithTimeout(ctx, min(next.Sub(now)-min(earliness/2, time.Second), longest))
	defer cancel()
	defer context.AfterFunc(a.store.closed, cancel)()
	// A timer knows of neither a clock that is set nor a machine that sleeps. The
	// looks for those are at whole minutes, so that all jobs share one wake-up.
	began := time.Now()
	for wait.Sleep(ctx, time.Until(time.Now().Truncate(time.Minute).Add(time.Minute))) == nil {
		if (time.Since(began) - time.Since(began.Round(0))).Abs() > time.Second {
			return
		}
	}
}

// now returns the server's time as well as the attempt knows it.
func (a *attempt) now() time.Time {
	if a.view == nil {
		return time.Now()
	}
	return a.view.earliest()
}

// pace keeps a served slot's runs apart. It goes by the record, so the pauses hold
// between replicas too.
func (a *attempt) pace(v *view, runs []entry) error {
	if !a.paced || len(runs) == 0 || (runs[0].Decision == Retry && !runs[0].Repeatable) {
		return nil
	}
	next := a.slots.(schedule.Recurring).Next(a.slot)
	pause := min(min(next.Sub(a.slot)/20, 5*time.Minute)<<min(len(runs)-1, 20), time.Hour)
	due := later(runs[0].Started, runs[0].Ended).Add(pause)
	if left := min(due.Sub(v.now), next.Sub(v.now)); left > 0 && left <= pause {
		return notYet(left)
	}
	return nil
}
