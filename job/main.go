package job

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"time"
)

const (
	// lastMoment is how long a job has to return after its commands were killed.
	lastMoment = time.Second
	// leastNotice is how long it has after a loss whose deadline is already past.
	leastNotice = 50 * time.Millisecond
)

// Main is [Run] for a whole program: it exits with the result's
// [Result.ExitCode], and so runs no deferred calls of its caller.
//
// SIGINT, SIGTERM and SIGHUP cancel the job, unless they are ignored, as under
// nohup. If fn has not returned [Grace] after its context ended, Main kills its
// commands and exits, with the lock held to the end.
func Main(l Locker, fn func(context.Context) error, opts ...Option) {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	for s := range stopSignals {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	go func() { cancel(signalError{<-signals}) }()

	r := &run{settings: newSettings(opts), locker: l, hard: true}
	os.Exit(r.do(ctx, fn).ExitCode())
}

// enforce exits the process unless the job, whose context has just ended,
// returns in time.
func (r *run) enforce() {
	notice := time.After(leastNotice)
	select {
	case <-time.After(r.grace):
		r.commands.kill(context.Cause(r.ctx))
		if r.commands.used() {
			time.Sleep(lastMoment)
		}
	case <-r.commands.killed.Done():
		// Another run may start soon, so stay only until the commands are dead.
		dead, done := context.WithTimeout(context.Background(), lastMoment)
		go func() {
			defer done()
			r.commands.wait()
		}()
		<-dead.Done()
		<-notice
	}

	r.mu.Lock()
	if r.over {
		r.mu.Unlock()
		return
	}
	result := r.ended(errors.New("the job did not stop, so the process exits")).afterLoss(r.lost)
	result.log(r.ctx, r.logger, r.locker)
	os.Exit(result.ExitCode())
}

// signalError is the cause of a job's end by a signal.
type signalError struct{ signal os.Signal }

func (e signalError) Error() string { return "got signal: " + e.signal.String() }
func (e signalError) Unwrap() error { return context.Canceled }
