package locktest

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/joblock/joblock/job"
)

const (
	// moment is long enough for a Locker to settle into a wait.
	moment = 100 * time.Millisecond
	// patience turns a call that hangs into a failure.
	patience = 30 * time.Second
)

var unlogged = job.Logger(slog.New(slog.DiscardHandler))

// trial is one check of one Locker. Its methods end the test at the first fault.
type trial struct {
	testing.TB
	locker job.Locker
}

// acquisition is what a call of Acquire returned.
type acquisition struct {
	held job.Held
	err  error
}

// acquire starts a call of Acquire.
func (t trial) acquire(ctx context.Context, wait time.Duration) <-chan acquisition {
	return background(func() acquisition {
		held, err := t.locker.Acquire(ctx, wait)
		return acquisition{held, err}
	})
}

// result requires that a call of Acquire gets the lock.
func (t trial) result(what string, call <-chan acquisition) job.Held {
	got := receive(t, what, call)
	if got.err != nil || got.held == nil {
		t.Fatalf("%s did not get the lock: the error is %v", what, got.err)
	}
	return got.held
}

// refused requires that a call of Acquire fails with an error that matches all
// of the targets.
func (t trial) refused(what string, call <-chan acquisition, targets ...error) {
	got := receive(t, what, call)
	if got.err == nil {
		if got.held != nil {
			t.start(t.Context(), got.held) // so that it is released
		}
		t.Fatalf("%s returned no error", what)
	}
	for _, target := range targets {
		if !errors.Is(got.err, target) {
			t.Fatalf("%s: the error %q does not match %q", what, got.err, target)
		}
	}
}

// granted requires that a call of Acquire gets the lock, and keeps that alive.
func (t trial) granted(what string, call <-chan acquisition) *holding {
	return t.start(t.Context(), t.result(what, call))
}

// hold takes the lock, which must be free.
func (t trial) hold(ctx context.Context) *holding {
	return t.granted("a try for a free lock", t.acquire(ctx, 0))
}

// isFree requires that a try gets the lock.
func (t trial) isFree(when string) {
	t.granted("a try "+when, t.acquire(t.Context(), 0)).finish(job.Succeeded)
}

// holding is a Held that is used as package job uses it.
type holding struct {
	t        trial
	held     job.Held
	ctx      context.Context // the job's
	stopKeep context.CancelFunc
	kept     <-chan error // nil once Keep has returned
	released bool
}

// start makes the job's context and starts Keep. The lock is released with the
// test at the latest.
func (t trial) start(ctx context.Context, held job.Held) *holding {
	h := &holding{t: t, held: held, ctx: held.Context(ctx)}
	var keeping context.Context
	keeping, h.stopKeep = context.WithCancel(context.WithoutCancel(ctx))
	h.kept = background(func() error { return held.Keep(keeping) })
	t.Cleanup(func() { h.finish(job.Failed) })
	return h
}

func (h *holding) stopKeeping() {
	kept := h.kept
	if kept == nil {
		return
	}
	h.kept = nil
	h.stopKeep()
	if err := receive(h.t, "Keep, after its context has ended,", kept); err != nil {
		h.t.Fatalf("Keep returned %q for a lock that was not lost", err)
	}
}

// finish stops Keep and releases the lock. Further calls do nothing.
func (h *holding) finish(outcome job.Outcome) {
	if h.released {
		return
	}
	h.stopKeeping()
	h.released = true
	if err := receive(h.t, "Release", background(func() error { return h.held.Release(outcome) })); err != nil {
		h.t.Fatalf("Release(%v): %v", outcome, err)
	}
}

func background[T any](fn func() T) <-chan T {
	result := make(chan T, 1)
	go func() { result <- fn() }()
	return result
}

func receive[T any](t trial, what string, c <-chan T) (value T) {
	select {
	case value = <-c:
	case <-time.After(patience):
		t.Fatalf("%s takes more than %v", what, patience)
	}
	return value
}
