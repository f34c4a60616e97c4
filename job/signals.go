package job

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"syscall"
)

// signals is what Main has made of the signals that it got.
type signals struct {
	ctx    context.Context // ends at the first signal that cancels the job
	cancel context.CancelCauseFunc

	// Each of these holds the first signal of its kind for whoever asks, since the
	// goroutine that acts on signals may be behind.
	stops, interrupts chan os.Signal
}

// catchSignals handles signals for the rest of the process's life. It calls passOn
// with those that are meant for the job's commands.
func catchSignals(passOn func(os.Signal)) *signals {
	s := &signals{stops: make(chan os.Signal, 1), interrupts: make(chan os.Signal, 1)}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	caught := make(chan os.Signal, 8)
	for stop := range stopSignals {
		if !signal.Ignored(stop) {
			signal.Notify(caught, stop)
			signal.Notify(s.stops, stop)
		}
	}
	if !signal.Ignored(os.Interrupt) {
		signal.Notify(s.interrupts, os.Interrupt)
	}
	for _, passed := range passedSignals {
		signal.Notify(caught, passed)
	}
	go func() {
		for got := range caught {
			if slices.Contains(passedSignals, got) {
				passOn(got)
			} else {
				s.cancel(signalError{got})
			}
		}
	}()
	return s
}

// flush returns once every signal that Go's handler has seen has ended s.ctx, if it is
// one that does.
func (s *signals) flush() {
	barrier := make(chan os.Signal, 1)
	signal.Notify(barrier, syscall.SIGTERM)
	signal.Stop(barrier) // which waits for every signal that is on its way to a channel
	select {
	case got := <-s.stops:
		s.cancel(signalError{got})
	default:
	}
}

// interrupted reports whether the process has got SIGINT. It can be called once.
func (s *signals) interrupted() bool {
	signal.Stop(s.interrupts) // which waits for a signal that is on its way
	return len(s.interrupts) > 0
}

// signalError is the cause of a job's end by a signal.
type signalError struct{ signal os.Signal }

func (e signalError) Error() string { return "got signal: " + e.signal.String() }
func (e signalError) Unwrap() error { return context.Canceled }

// isInterrupt reports whether a terminal sends s to all the processes of a job.
func isInterrupt(s os.Signal) bool { return slices.Contains(keyboardSignals, s) }

// wasInterrupted reports whether ctx has ended because of such a signal.
func wasInterrupted(ctx context.Context) bool {
	cause := context.Cause(ctx)
	if got := (signalError{}); errors.As(cause, &got) {
		return isInterrupt(got.signal)
	}
	// From Go 1.26 on, signal.NotifyContext names the signal, but only in words.
	return slices.ContainsFunc(keyboardSignals, func(s os.Signal) bool { return cause.Error() == s.String()+" signal received" })
}
