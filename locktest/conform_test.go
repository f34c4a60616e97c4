package locktest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/job"
)

// flawed is a Locker in memory that is right but for one flaw, if it has any.
type flawed struct {
	flaw   string
	token  chan struct{}   // full while the lock is held
	unhang context.Context // ends the calls that a flaw makes hang
}

func newFlawed(t *testing.T, flaw string) *flawed {
	return &flawed{flaw, make(chan struct{}, 1), t.Context()}
}

func (f *flawed) String() string {
	if f.flaw == "has no name" {
		return ""
	}
	return "in memory"
}

func (f *flawed) Acquire(ctx context.Context, wait time.Duration) (job.Held, error) {
	if ctx.Err() != nil && f.flaw != "ignores an ended context" {
		if f.flaw == "locks and then sees the ended context" && len(f.token) == 0 {
			f.token <- struct{}{}
		}
		return nil, ctx.Err()
	}
	if f.flaw == "looks and then locks" && len(f.token) == 0 {
		time.Sleep(time.Microsecond)
		f.try()
		return f, nil
	}
	if f.try() || f.flaw == "lets everyone in" {
		if f.flaw == "frees the lock with the context" {
			context.AfterFunc(ctx, f.free)
		}
		return f, nil
	}
	if wait > 0 || f.flaw == "waits in a try" {
		return f.wait(ctx, wait)
	}
	if f.flaw == "has its own busy error" {
		return nil, errors.New("taken")
	}
	return nil, joblock.ErrBusy
}

func (f *flawed) wait(ctx context.Context, wait time.Duration) (job.Held, error) {
	expired := errors.Join(joblock.ErrBusy, context.DeadlineExceeded)
	token := f.token
	switch f.flaw {
	case "waits in a try", "waits without end":
		wait = job.Forever
	case "gives up early":
		wait /= 2
	case "overflows on Forever":
		wait += time.Millisecond
	case "expires as merely busy":
		expired = joblock.ErrBusy
	case "expires as merely late":
		expired = context.DeadlineExceeded
	case "cannot be canceled":
		ctx = f.unhang
	case "never wakes":
		token = nil
	}
	select {
	case token <- struct{}{}:
		return f, nil
	case <-time.After(min(wait, 24*time.Hour)):
		return nil, expired
	case <-ctx.Done():
	}
	switch f.flaw {
	case "calls a canceled wait busy":
		return nil, joblock.ErrBusy
	case "stays in the queue":
		go func() { _, _ = (&flawed{token: token}).wait(f.unhang, time.Hour) }()
		time.Sleep(time.Microsecond)
	}
	return nil, ctx.Err()
}

func (f *flawed) try() bool {
	select {
	case f.token <- struct{}{}:
		return true
	default:
		return false
	}
}

func (f *flawed) free() {
	select {
	case <-f.token:
	default:
	}
}

func (f *flawed) Context(ctx context.Context) context.Context {
	switch f.flaw {
	case "drops the caller's values":
		return context.Background()
	case "drops the caller's cancellation":
		return context.WithoutCancel(ctx)
	case "ends the job at once":
		ctx, cancel := context.WithCancel(ctx)
		cancel()
		return ctx
	}
	return ctx
}

func (f *flawed) Keep(ctx context.Context) error {
	select {
	case <-ctx.Done():
	case <-f.unhang.Done():
	}
	switch f.flaw {
	case "keeps for ever":
		<-f.unhang.Done()
	case "reports a false loss":
		return joblock.ErrLost
	case "frees the lock in Keep":
		f.free()
	}
	return nil
}

func (f *flawed) Release(outcome job.Outcome) error {
	if f.flaw != "frees only after success" || outcome == job.Succeeded {
		f.free()
	}
	if f.flaw == "fails to release" {
		return errors.New("boom")
	}
	return nil
}

// verdict records a check's first complaint instead of failing the test.
type verdict struct {
	testing.TB
	complaint chan string
}

func (verdict) Cleanup(func()) {}

func (v verdict) Fatalf(format string, args ...any) {
	v.complaint <- fmt.Sprintf(format, args...)
	runtime.Goexit()
}

// complaint runs one check on the fake clock, where a hang costs no time.
func complaint(t *testing.T, check func(trial), flaw string) (text string) {
	synctest.Test(t, func(t *testing.T) {
		v, locker := verdict{t, make(chan string, 1)}, newFlawed(t, flaw)
		go func() {
			check(trial{v, locker})
			v.complaint <- ""
		}()
		text = <-v.complaint
		t.Cleanup(func() { time.Sleep(time.Second) }) // for the goroutines that are left to end
	})
	return text
}

func TestConformPassesARightLocker(t *testing.T) {
	Conform(t, func(t *testing.T) job.Locker { return newFlawed(t, "") })
}

func TestConformFailsWrongLockers(t *testing.T) {
	flaws := map[string]map[string]string{ // the check, a flaw, and the complaint
		"Name": {"has no name": "String is empty"},
		"BusyTry": {
			"lets everyone in":       "returned no error",
			"has its own busy error": `does not match "lock is busy"`,
			"waits in a try":         "takes more than",
		},
		"ExpiredWait": {
			"gives up early":         "gave up after 50ms",
			"waits without end":      "takes more than",
			"expires as merely busy": `does not match "context deadline exceeded"`,
			"expires as merely late": `does not match "lock is busy"`,
		},
		"CanceledWait": {
			"cannot be canceled":         "takes more than",
			"calls a canceled wait busy": `does not match "context canceled"`,
			"stays in the queue":         "a try after a wait that was given up did not get the lock",
		},
		"EndedContext": {
			"ignores an ended context":              "returned no error",
			"locks and then sees the ended context": "did not get the lock",
		},
		"Waiter": {"never wakes": "takes more than", "overflows on Forever": "ended early"},
		"HeldUntilRelease": {
			"frees the lock with the context": "context has ended returned no error",
			"frees the lock in Keep":          "between Keep and Release returned no error",
			"keeps for ever":                  "Keep, after its context has ended, takes more than",
			"reports a false loss":            "a lock that was not lost",
		},
		"JobContext": {
			"drops the caller's values":       "lacks a value",
			"drops the caller's cancellation": "takes more than",
			"ends the job at once":            "has ended from the start",
		},
		"Release":   {"frees only after success": "after a run that failed", "fails to release": "boom"},
		"Exclusion": {"looks and then locks": "two goroutines held the lock at once"},
	}
	for _, promise := range promises {
		assert.Empty(t, complaint(t, promise.check, ""), promise.name)
		assert.NotEmpty(t, flaws[promise.name], "no wrong Locker for %s", promise.name)
		for flaw, want := range flaws[promise.name] {
			assert.Contains(t, complaint(t, promise.check, flaw), want, flaw)
		}
	}
}
