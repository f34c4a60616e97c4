package locktest

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/job"
)

// Conform checks that a [job.Locker] keeps the promises of that interface and of
// [job.Held], with one subtest for each:
//
//   - It has a name.
//   - A try for a held lock fails at once with [joblock.ErrBusy].
//   - A wait that runs out has lasted its time, and its error matches both
//     [joblock.ErrBusy] and [context.DeadlineExceeded].
//   - A wait ends when its context does, with the context's error.
//   - No lock is taken on a context that has already ended.
//   - A waiter gets the lock once it is released.
//   - The lock lasts until Release, also after the contexts of Acquire and Keep
//     have ended.
//   - The job's context has the values of the caller's, and ends with it.
//   - Release frees the lock, whatever the outcome.
//   - Goroutines that share the Locker hold it one at a time.
//
// newLocker is called once in each subtest. It must return a Locker for a free,
// exclusive lock that can be taken again after every run, so not one for a
// scheduled slot.
//
// Conform works within one process. It does not check what happens when a holder
// crashes or loses its lock.
func Conform(t *testing.T, newLocker func(t *testing.T) job.Locker) {
	t.Helper()
	for _, promise := range promises {
		t.Run(promise.name, func(t *testing.T) { promise.check(trial{t, newLocker(t)}) })
	}
}

var promises = []struct {
	name  string
	check func(trial)
}{
	{"Name", trial.name},
	{"BusyTry", trial.busyTry},
	{"ExpiredWait", trial.expiredWait},
	{"CanceledWait", trial.canceledWait},
	{"EndedContext", trial.endedContext},
	{"Waiter", trial.waiter},
	{"HeldUntilRelease", trial.heldUntilRelease},
	{"JobContext", trial.jobContext},
	{"Release", trial.release},
	{"Exclusion", trial.exclusion},
}

func (t trial) name() {
	if t.locker.String() == "" {
		t.Fatalf("String is empty, so the log cannot name the lock")
	}
}

func (t trial) busyTry() {
	holder := t.hold(t.Context())
	t.refused("a try for a held lock", t.acquire(t.Context(), 0), joblock.ErrBusy)
	holder.finish(job.Succeeded)
	t.isFree("after a try that failed")
}

func (t trial) expiredWait() {
	holder := t.hold(t.Context())
	start := time.Now()
	t.refused("a wait that runs out", t.acquire(t.Context(), moment), joblock.ErrBusy, context.DeadlineExceeded)
	if waited := time.Since(start); waited < moment {
		t.Fatalf("a wait of %v gave up after %v", moment, waited)
	}
	holder.finish(job.Succeeded)
	t.isFree("after a wait that ran out")
}

func (t trial) canceledWait() {
	holder := t.hold(t.Context())
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(moment, cancel)
	t.refused("a wait whose context is canceled", t.acquire(ctx, job.Forever), context.Canceled)

	ctx, cancel = context.WithTimeout(t.Context(), moment)
	defer cancel()
	t.refused("a wait whose context expires", t.acquire(ctx, job.Forever), context.DeadlineExceeded)
	holder.finish(job.Succeeded)
	t.isFree("after a wait that was given up")
}

func (t trial) endedContext() {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, wait := range []time.Duration{0, job.Forever} {
		t.refused("Acquire on a context that has ended", t.acquire(ctx, wait), context.Canceled)
	}
	t.isFree("after Acquire on a context that had ended")
}

func (t trial) waiter() {
	holder := t.hold(t.Context())
	for _, wait := range []time.Duration{time.Hour, job.Forever} {
		waiting := t.acquire(t.Context(), wait)
		select {
		case got := <-waiting:
			t.Fatalf("a wait for a held lock ended early, with the error %v", got.err)
		case <-time.After(moment):
		}
		holder.finish(job.Succeeded)
		holder = t.granted("a wait for a lock that is then released", waiting)
	}
	holder.finish(job.Succeeded)
}

func (t trial) heldUntilRelease() {
	ctx, cancel := context.WithCancel(t.Context())
	holder := t.hold(ctx)
	cancel()
	t.refused("a wait after the holder's context has ended", t.acquire(t.Context(), moment), joblock.ErrBusy)
	holder.stopKeeping()
	t.refused("a try between Keep and Release", t.acquire(t.Context(), 0), joblock.ErrBusy)
	holder.finish(job.Canceled)
}

func (t trial) jobContext() {
	type key struct{}
	ctx, cancel := context.WithCancel(context.WithValue(t.Context(), key{}, true))
	defer cancel()
	holder := t.start(ctx, t.result("a try for a free lock", t.acquire(t.Context(), 0)))
	if holder.ctx == nil || holder.ctx.Value(key{}) == nil {
		t.Fatalf("the job's context lacks a value of the context given to Held.Context")
	}
	if err := holder.ctx.Err(); err != nil {
		t.Fatalf("the job's context has ended from the start: %v", err)
	}
	cancel()
	receive(t, "the end of the job's context, after that of the caller's,", holder.ctx.Done())
	holder.finish(job.Canceled)
}

func (t trial) release() {
	for _, outcome := range []job.Outcome{job.Succeeded, job.Failed, job.TimedOut, job.Canceled} {
		t.hold(t.Context()).finish(outcome)
		t.isFree("after a run that " + outcome.String())
	}
}

func (t trial) exclusion() {
	const goroutines, turns = 4, 5
	var inside atomic.Int32
	work := func(context.Context) error {
		defer inside.Add(-1)
		if inside.Add(1) > 1 {
			return errors.New("two goroutines held the lock at once")
		}
		time.Sleep(time.Millisecond)
		return nil
	}
	results := make(chan job.Result, goroutines*turns)
	for range goroutines {
		go func() {
			for range turns {
				results <- job.Run(t.Context(), t.locker, work, job.Wait(job.Forever), unlogged)
			}
		}()
	}
	for range goroutines * turns {
		if r := receive(t, "a turn among several goroutines", results); r.Err != nil || r.ReleaseErr != nil {
			t.Fatalf("a turn among several goroutines: %v", errors.Join(r.Err, r.ReleaseErr))
		}
	}
}
