package ledger_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/internal/wait"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/ledger"
	"github.com/joblock/joblock/ledger/driver"
	"github.com/joblock/joblock/ledger/ledgertest"
)

var errDown = fmt.Errorf("%w: connection refused", ledger.ErrUnreachable)

// server is a backend in memory that can be down, lose answers and forget.
type server struct {
	driver.Backend

	mu        sync.Mutex
	downUntil time.Time
	restarted time.Time
	ahead     time.Duration             // of its clock
	answer    func(driver.Change) error // if set, replaces the answer to a save that was made
}

func withServer(t *testing.T, test func(*testing.T, *server)) {
	synctest.Test(t, func(t *testing.T) { test(t, &server{Backend: ledger.BackendOf(ledgertest.New(t).Store)}) })
}

func (s *server) host(name string) *ledger.Store {
	return testkit.Must(ledger.New(s, ledger.Host(name)))
}

func (s *server) downFor(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.downUntil = time.Now().Add(d)
}

// forget loses the job, as a failover does. A server that restarts says so.
func (s *server) forget(name string) {
	now := testkit.Must(s.Backend.Load(context.Background(), name))
	testkit.Check(s.Delete(context.Background(), name, now.Revision))
}

func (s *server) restart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.restarted = time.Now()
}

func (s *server) setClock(ahead time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ahead = ahead
}

func (s *server) List(ctx context.Context, name string, runs int) ([]driver.Listing, error) {
	all, err := s.Backend.List(ctx, name, runs)
	for i := range all {
		all[i].Snapshot, _ = s.call(func() (driver.Snapshot, error) { return all[i].Snapshot, nil })
	}
	return all, err
}

func (s *server) call(do func() (driver.Snapshot, error)) (driver.Snapshot, error) {
	s.mu.Lock()
	down, restarted, ahead := time.Now().Before(s.downUntil), s.restarted, s.ahead
	s.mu.Unlock()
	if down {
		return driver.Snapshot{}, errDown
	}
	snapshot, err := do()
	snapshot.CompleteSince, snapshot.Now = restarted, snapshot.Now.Add(ahead)
	return snapshot, err
}

func (s *server) Load(ctx context.Context, name string) (driver.Snapshot, error) {
	return s.call(func() (driver.Snapshot, error) { return s.Backend.Load(ctx, name) })
}

func (s *server) Save(ctx context.Context, c driver.Change) (driver.Snapshot, error) {
	snapshot, err := s.call(func() (driver.Snapshot, error) { return s.Backend.Save(ctx, c) })
	if err == nil && s.answer != nil {
		err = s.answer(c)
	}
	return snapshot, err
}

func TestStartDuringAnOutage(t *testing.T) {
	for _, c := range []struct {
		down, wait time.Duration
		want       error
	}{
		{2 * time.Second, 0, nil},
		{10 * time.Second, 0, ledger.ErrUnreachable},
		{50 * time.Second, time.Minute, nil},
		{70 * time.Second, time.Minute, ledger.ErrUnreachable},
		{time.Hour, job.Forever, nil},
	} {
		withServer(t, func(t *testing.T, s *server) {
			s.downFor(c.down)
			result := run(s.host("a").Job("j"), succeed, job.Wait(c.wait))
			assert.ErrorIs(t, result.Err, c.want, "%+v", c)
			assert.LessOrEqual(t, result.Waited, c.down+time.Second)
		})
	}
}

func TestLeaseTiming(t *testing.T) {
	withServer(t, func(t *testing.T, s *server) {
		l := s.host("a").Job("j")
		assert.NoError(t, run(l, func(context.Context) error {
			s.downFor(13 * time.Second)
			time.Sleep(time.Hour)
			return nil
		}).Err, "an outage of less than half the lease")

		held, began := acquire(t, l), time.Now()
		s.downFor(20 * time.Second)
		var lost *job.LostError
		require.ErrorAs(t, held.Keep(t.Context()), &lost)
		assert.Equal(t, []time.Duration{15 * time.Second, 25 * time.Second}, []time.Duration{time.Since(began), lost.Deadline.Sub(began)})
		assert.NoError(t, held.Release(job.Lost), "the end is recorded when the server is back")
	})
}

func TestHandoverAndStandbyOutlastAnOutage(t *testing.T) {
	withServer(t, func(t *testing.T, s *server) {
		a := testkit.Must(ledger.New(s, ledger.Host("a"), ledger.Lease(time.Hour)))
		held := acquire(t, a.Job("j"))
		standby := testkit.Go(func() job.Result { return run(s.host("b").Job("j"), succeed, job.Wait(job.Forever)) })
		synctest.Wait()
		handover := testkit.Go(func() error { return a.Handover(t.Context(), "j", "b") })
		synctest.Wait()
		s.downFor(5 * time.Minute)
		require.NoError(t, held.Release(job.Succeeded))
		assert.NoError(t, <-handover)
		assert.NoError(t, (<-standby).Err)
	})
}

func TestLostAnswersChangeNothing(t *testing.T) {
	withServer(t, func(t *testing.T, s *server) {
		lost := map[driver.Kind]bool{}
		s.answer = func(c driver.Change) error { // to every other change of each kind
			if lost[c.Kind] = !lost[c.Kind]; lost[c.Kind] {
				return errDown
			}
			return nil
		}
		a := s.host("a")
		result := run(a.Job("j", slot(1)), func(context.Context) error { time.Sleep(time.Minute); return errJob })
		assert.Equal(t, []any{job.Failed, nil}, []any{result.Outcome, result.ReleaseErr})
		assert.NoError(t, a.Resolve(t.Context(), "j", ledger.Retry))
		assert.Len(t, runsOf(t, a), 1)
		assert.Equal(t, 1, statusOf(t, a).Failures)
	})
}

func TestStartThatIsCancelledUsesNoSlot(t *testing.T) {
	withServer(t, func(t *testing.T, s *server) {
		ctx, cancel := context.WithCancel(t.Context())
		s.answer = func(driver.Change) error { cancel(); return nil }
		a := s.host("a")
		_, err := a.Job("j", slot(1)).Acquire(ctx, 0)
		assert.ErrorIs(t, err, context.Canceled)
		assert.Empty(t, runsOf(t, a))
		assert.NoError(t, run(a.Job("j", slot(1)), succeed).Err)
	})
}

// slowStarts is a backend on which starts are still on their way when they are given up.
type slowStarts struct {
	driver.Backend
	last driver.Change
}

func (s *slowStarts) Save(ctx context.Context, c driver.Change) (driver.Snapshot, error) {
	if c.Kind == driver.Start {
		s.last = c
		return driver.Snapshot{}, errDown
	}
	return s.Backend.Save(ctx, c)
}

func TestStartThatWasGivenUpCannotArriveLater(t *testing.T) {
	withServer(t, func(t *testing.T, s *server) {
		slow := &slowStarts{Backend: s}
		require.ErrorIs(t, run(testkit.Must(ledger.New(slow)).Job("j", slot(1)), succeed).Err, ledger.ErrUnreachable)
		_, err := s.Save(t.Context(), slow.last)
		assert.ErrorIs(t, err, driver.ErrConflict)
		assert.NoError(t, run(s.host("b").Job("j", slot(1)), succeed).Err)
	})
}

// slowEnds is a backend on which an end takes a second, and the first is not stored.
type slowEnds struct {
	driver.Backend
	ends int
}

func (*slowEnds) Close() error { return nil }

func (s *slowEnds) Save(ctx context.Context, c driver.Change) (driver.Snapshot, error) {
	if c.Kind == driver.End {
		if s.ends++; wait.Sleep(ctx, time.Second) != nil || s.ends == 1 {
			return driver.Snapshot{}, errDown
		}
	}
	return s.Backend.Save(ctx, c)
}

func TestStartIsWithdrawnBeforeTheStoreIsClosed(t *testing.T) {
	withServer(t, func(t *testing.T, s *server) {
		ctx, cancel := context.WithCancel(t.Context())
		s.answer = func(driver.Change) error { cancel(); return nil }
		store := testkit.Must(ledger.New(&slowEnds{Backend: s}))
		_, err := store.Job("j", slot(1)).Acquire(ctx, 0)
		require.ErrorIs(t, err, context.Canceled)
		require.NoError(t, store.Close())
		assert.Empty(t, runsOf(t, s.host("b")))
	})
}

func TestStartIsWithdrawnWhenTheServerIsBack(t *testing.T) {
	withServer(t, func(t *testing.T, s *server) {
		s.answer = func(c driver.Change) error {
			if c.Kind != driver.Start {
				return nil
			}
			s.downFor(time.Hour)
			return errDown
		}
		a := s.host("a")
		require.ErrorIs(t, run(a.Job("j", slot(1)), succeed).Err, ledger.ErrUnreachable)
		time.Sleep(time.Hour)
		status := statusOf(t, a)
		assert.Equal(t, []any{0, 0, false}, []any{len(status.Runs), status.Failures, status.Undecided})
	})
}

func TestForgottenHolderDoesNotShareItsSuccessorsRun(t *testing.T) {
	withServer(t, func(t *testing.T, s *server) {
		b := s.host("b")
		var second job.Held
		first := run(s.host("a").Job("j"), func(ctx context.Context) error {
			s.forget("j")
			second = acquire(t, b.Job("j")) // with the same token
			return untilStopped(ctx)
		})
		assert.Equal(t, []any{job.Lost, 5 * time.Second}, []any{first.Outcome, first.Ran})
		assert.NotNil(t, statusOf(t, b).Live)
		assert.NoError(t, second.Release(job.Succeeded))
	})
}

func TestServerThatForgets(t *testing.T) {
	withServer(t, func(t *testing.T, s *server) {
		s.restart()
		a, hourly := s.host("a"), ledger.Every(time.Hour)
		time.Sleep(time.Hour)
		require.NoError(t, run(a.Job("kept", hourly), succeed).Err)
		require.NoError(t, run(a.Job("j", hourly), succeed).Err)
		require.ErrorIs(t, run(a.Job("retried", hourly, ledger.Attempts(2)), fail).Err, errJob)
		before := runsOf(t, a)[0].Token

		time.Sleep(time.Minute)
		s.forget("j")
		s.restart()
		assert.ErrorIs(t, run(a.Job("kept", hourly), succeed).Err, ledger.ErrSlotDone)
		result := run(a.Job("j", hourly), succeed)
		assert.ErrorIs(t, result.Err, ledger.ErrUnknownOutcome)
		assert.Equal(t, 30*time.Second, result.Waited, "nothing starts for one lease")
		assert.ErrorIs(t, run(a.Job("j", hourly), succeed).Err, ledger.ErrUnknownOutcome)
		assert.ErrorIs(t, run(a.Job("retried", hourly, ledger.Attempts(2)), succeed).Err, ledger.ErrUnknownOutcome, "the second attempt may be forgotten")
		assert.NoError(t, run(a.Job("harmless", hourly, ledger.Repeatable()), succeed).Err)

		require.NoError(t, a.Resolve(t.Context(), "j", ledger.Retry))
		require.NoError(t, run(a.Job("j", hourly), succeed).Err)
		assert.Greater(t, runsOf(t, a)[0].Token, before)
		time.Sleep(time.Hour)
		assert.NoError(t, run(a.Job("retried", hourly), succeed).Err, "a later slot is in no doubt")
	})
}

func TestReach(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		refusing := func(context.Context) error { return errDown }
		for _, try := range []func(context.Context) error{untilStopped, refusing} {
			began := time.Now()
			assert.ErrorIs(t, driver.Reach(t.Context(), try), ledger.ErrUnreachable)
			assert.InDelta(t, 7.5, time.Since(began).Seconds(), 2.5)

			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			began = time.Now()
			assert.ErrorIs(t, driver.Reach(ctx, try), ledger.ErrUnreachable)
			assert.Equal(t, time.Minute, time.Since(began))
			cancel()
		}
		assert.Equal(t, errJob, driver.Reach(t.Context(), fail))
	})
}
