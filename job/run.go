package job

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/wait"
)

// Run takes l, calls fn, releases l, and logs one record of how that went.
//
// fn's context ends when ctx does, when the [Limit] passes, or when the lock is
// lost; [context.Cause] says which. Run then waits for fn however long it takes:
// only [Main] can make the deadline hard. If fn panics, the lock is released as
// after a failure and the panic goes on. Run installs no signal handler.
func Run(ctx context.Context, l Locker, fn func(context.Context) error, opts ...Option) Result {
	return (&run{settings: newSettings(opts), locker: l}).do(ctx, fn)
}

// run is one call of Run or Main.
type run struct {
	settings
	locker Locker
	hard   bool // the process exits if the job outstays its grace

	held     Held
	waited   time.Duration
	began    time.Time
	ctx      context.Context // the job's
	cancel   context.CancelCauseFunc
	overtime error // the cause of ctx's end at the limit
	commands commands

	mu   sync.Mutex // Main keeps it from a hard exit on
	lost error      // guarded by mu
	over bool       // guarded by mu; the job has returned
}

func (r *run) do(ctx context.Context, fn func(context.Context) error) (result Result) {
	err := r.err
	switch {
	case ctx == nil:
		ctx, err = context.Background(), errors.New("the job's context is nil")
	case r.locker == nil:
		err = errors.New("the job's Locker is nil")
	case fn == nil:
		err = errors.New("the job's function is nil")
	}
	if err != nil {
		result = Result{Outcome: LockFailed, Err: err}
	} else if err = r.acquire(ctx); err != nil {
		result = r.refused(ctx, err)
	} else {
		return r.execute(ctx, fn)
	}
	result.log(ctx, r.logger, r.locker)
	return result
}

func (r *run) acquire(ctx context.Context) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	start := time.Now()
	r.held, err = r.locker.Acquire(ctx, r.wait)
	r.began = time.Now()
	r.waited = r.began.Sub(start)
	if err == nil && r.held == nil {
		return errors.New("the Locker returned neither a lock nor an error")
	}
	return err
}

// refused is the result of a run that did not get the lock.
func (r *run) refused(ctx context.Context, err error) Result {
	result := Result{Outcome: Skipped, Err: err, Waited: r.waited}
	var busy *BusyError
	switch {
	case ctx.Err() != nil:
		result.Outcome, result.Err = Canceled, because(context.Cause(ctx), ctx.Err())
	case errors.Is(err, ErrSkip):
	case !errors.Is(err, joblock.ErrBusy):
		result.Outcome = LockFailed
	case r.overdue > 0 && errors.As(err, &busy) && !busy.Since.IsZero() && time.Since(busy.Since) > r.overdue:
		result.Outcome = Stuck
	case r.wait > 0:
		result.skipCode = exitTryAgain
	}
	if r.skipCode != nil {
		result.skipCode = *r.skipCode
	}
	return result
}

// execute runs fn under the lock that r holds, and releases it.
func (r *run) execute(ctx context.Context, fn func(context.Context) error) (result Result) {
	r.commands.init(ctx, r)
	r.ctx, r.cancel = context.WithCancelCause(context.WithValue(r.held.Context(ctx), commandsKey{}, &r.commands))
	if r.limit > 0 {
		var cancel context.CancelFunc
		r.overtime = fmt.Errorf("the job passed its limit of %v: %w", r.limit, context.DeadlineExceeded)
		r.ctx, cancel = context.WithDeadlineCause(r.ctx, r.began.Add(r.limit), r.overtime)
		defer cancel()
	}
	stopKeeping := r.keep(ctx)
	relent := func() bool { return true }
	if r.hard {
		relent = context.AfterFunc(r.ctx, r.enforce)
	}

	err := errors.New("the job panicked or ended its goroutine")
	defer func() {
		relent()
		result = r.ended(err)
		r.cancel(nil)
		r.commands.wait() // for any that fn left running on other goroutines
		stopKeeping()

		r.mu.Lock()
		r.over = true
		result = result.afterLoss(r.lost)
		r.mu.Unlock()
		if err := r.held.Release(result.Outcome); errors.Is(err, joblock.ErrLost) {
			result = result.afterLoss(err)
		} else {
			result.ReleaseErr = err
		}
		result.log(ctx, r.logger, r.locker)
	}()
	err = fn(r.ctx)
	return result
}

// keep keeps the lock alive until stop is called, and cancels the job on a loss.
func (r *run) keep(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	go func() {
		defer close(done)
		err := r.held.Keep(ctx)
		if err == nil || (ctx.Err() != nil && errors.Is(err, context.Canceled)) {
			return
		}
		if !errors.Is(err, joblock.ErrLost) {
			err = &LostError{Err: err}
		}
		r.mu.Lock()
		r.lost = err
		r.mu.Unlock()
		r.cancel(err)

		var lost *LostError
		if errors.As(err, &lost) && !lost.Deadline.IsZero() && wait.Sleep(ctx, time.Until(lost.Deadline)) == nil {
			r.commands.kill(err)
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

// ended is the result of a job that returns err now, leaving a loss aside.
func (r *run) ended(err error) Result {
	result := Result{Outcome: Succeeded, Err: err, Waited: r.waited, Ran: time.Since(r.began)}
	switch cause := context.Cause(r.ctx); {
	case cause == nil && err != nil:
		result.Outcome = Failed
	case cause == nil:
	case errors.Is(cause, joblock.ErrLost):
		result.Outcome, result.Err = Lost, because(cause, err)
	case r.overtime != nil && errors.Is(cause, r.overtime):
		result.Outcome, result.Err = TimedOut, because(cause, err)
	default:
		result.Outcome, result.Err = Canceled, because(because(cause, r.ctx.Err()), err)
	}
	return result
}

func (r Result) afterLoss(lost error) Result {
	if lost != nil && r.Outcome != Lost {
		r.Outcome, r.Err = Lost, because(lost, r.Err)
	}
	return r
}

// because returns an error that matches cause and effect, and says neither twice.
func because(cause, effect error) error {
	switch {
	case effect == nil || errors.Is(cause, effect):
		return cause
	case errors.Is(effect, cause):
		return effect
	}
	return fmt.Errorf("%w (%w)", cause, effect)
}
