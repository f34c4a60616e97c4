package job

import (
	"context"
	"errors"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/joblock/joblock/internal/wait"
)

const (
	// lastMoment is how long Main waits for each step once it is time to exit.
	lastMoment = time.Second
	// leastNotice is how long it waits past the deadline of a lost lock.
	leastNotice = 50 * time.Millisecond
)

// Main is [Run] for a whole program: it exits with the result's
// [Result.ExitCode], and so runs no deferred calls of its caller.
//
// SIGINT, SIGQUIT, SIGTERM and SIGHUP cancel the job; SIGINT and SIGHUP do not if
// they are ignored, as under nohup. After SIGINT, Main ends by dying of that
// signal, because only then does a calling script stop too. SIGUSR1 and SIGUSR2
// are passed on to the job's commands.
//
// If fn has not returned [Grace] after its context ended, Main kills its commands,
// logs the record and exits, which frees the lock.
func Main(l Locker, fn func(context.Context) error, opts ...Option) {
	p := &program{run: &run{settings: newSettings(opts), locker: l, fn: fn}}
	p.signals = catchSignals(p.passOn)
	defer func() {
		// A panic ends the process by itself. runtime.Goexit would leave it idle for ever.
		if caller, _, _, _ := runtime.Caller(1); runtime.FuncForPC(caller).Name() == "runtime.Goexit" {
			p.exit(Result{Outcome: Failed})
		}
	}()
	p.exit(p.execute(p.signals.ctx, p))
}

// program is the host of Main. Unlike that of Run it owns the process, so it can exit when
// a job, a log or a report does not return.
type program struct {
	*run
	supervisor atomic.Pointer[supervisor] // nil until the job starts
}

func (p *program) passOn(signal os.Signal) {
	if s := p.supervisor.Load(); s != nil {
		s.commands.signal(signal)
	}
}

func (p *program) watch(s *supervisor) func() {
	p.supervisor.Store(s)
	stop := context.AfterFunc(s.ctx, func() { p.enforce(s) })
	return func() { stop() }
}

// publish waits for the log and the reports for as long as it would have waited
// for the job, and then a little longer. Either can hang, say on a full pipe.
func (p *program) publish(ctx context.Context, result Result) {
	logged, reported := p.startPublishing(ctx, result)
	patience, cancel := context.WithCancel(ctx)
	defer cancel()
	if result.Outcome == Lost {
		cancel()
	} else if p.limit > 0 {
		defer time.AfterFunc(p.limit-result.Ran, cancel).Stop()
	}
	awaitWhile(patience, logged, lastMoment)
	awaitWhile(patience, reported, max(p.grace, lastMoment))
}

// startPublishing logs and reports side by side, so that one that hangs does not
// hold up the other.
func (p *program) startPublishing(ctx context.Context, result Result) (logged, reported <-chan struct{}) {
	surviveBrokenPipes()
	return start(func() { p.log(ctx, result) }), start(func() { p.report(result) })
}

// enforce exits the process unless the job, whose context has just ended,
// returns in time.
func (p *program) enforce(s *supervisor) {
	_ = wait.Sleep(s.killed, s.grace)
	s.kill(context.Cause(s.ctx))
	commandsAreDead := await(s.commands.close(), lastMoment)

	// A job that was only waiting for its commands returns now.
	notice := leastNotice
	if s.commands.used() {
		notice = lastMoment
	}
	s.awaitBriefly(nil, notice)
	if !s.claimEnd() {
		return
	}

	result := s.result(errors.New("the job did not stop, so the process exits")).afterLoss(s.loss())
	logged, reported := p.startPublishing(s.ctx, result)
	s.awaitBriefly(start(func() { <-logged; <-reported }), lastMoment)

	// The job's function still runs, so it is best to let the exit free the lock. Where
	// that would not, the release comes last. A command that could not be killed has
	// to keep the lock.
	if _, byExit := s.held.(freedByExit); commandsAreDead && !byExit && !s.pastDeadline() {
		s.awaitBriefly(start(func() {
			s.stopKeeping()
			_ = s.release(result) // too late to be told to anyone
			p.exit(result)
		}), lastMoment)
	}
	p.exit(result)
}

// freedByExit is a [Held] that leaves nothing behind when its process exits.
type freedByExit interface{ freedByExit() }

// exit ends the process.
func (p *program) exit(result Result) {
	if p.signals.interrupted() {
		dieOfInterrupt()
	}
	os.Exit(result.ExitCode())
}

// awaitBriefly waits for done for up to d, but hardly past the deadline of a lost
// lock, after which another run may start.
func (s *supervisor) awaitBriefly(done <-chan struct{}, d time.Duration) {
	for end := time.Now().Add(d); !await(done, leastNotice) && time.Now().Before(end) && !s.pastDeadline(); {
		continue
	}
}

func (s *supervisor) pastDeadline() bool {
	deadline := s.deadline()
	return !deadline.IsZero() && !time.Now().Before(deadline)
}

// start runs fn on a goroutine, and returns a channel that is closed after it.
func start(fn func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		fn()
		close(done)
	}()
	return done
}

// await reports whether done is closed within d.
func await(done <-chan struct{}, d time.Duration) bool {
	select {
	case <-done:
		return true
	case <-time.After(d):
		return false
	}
}

// awaitWhile waits for done while ctx lasts, and for extra after that.
func awaitWhile(ctx context.Context, done <-chan struct{}, extra time.Duration) {
	select {
	case <-done:
	case <-ctx.Done():
		await(done, extra)
	}
}
