//go:build platforms

package platforms

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/dotlock"
	"github.com/joblock/joblock/internal/fscheck"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/locktest"
)

// promises are the tests that every place must pass.
var promises = map[string]func(*testing.T, place){
	"exclusive and shared":              exclusiveAndShared,
	"a shared lock outlasts another":    sharedLockOutlastsAnother,
	"an open file":                      openFile,
	"a handle":                          handle,
	"at most two, and one waiter":       atMostTwoAndOneWaiter,
	"a wait ends":                       waitEnds,
	"one at a time":                     oneAtATime,
	"a holder is busy until it is dead": holderIsBusyUntilDead,
	"a removed lock file":               removedLockFile,
	"Inspect is never wrong":            inspectIsNeverWrong,
	"the age is the lock's":             ageIsTheLocks,
	"one taker gets a stale dotlock":    oneTakerGetsAStaleDotlock,
	"a dotlock dated in the future":     dotlockDatedInTheFuture,
}

func exclusiveAndShared(t *testing.T, p place) {
	p.eachMechanism(t, func(t *testing.T, mechanism joblock.Option) {
		here, there := p.paths(t)
		holder := locktest.Hold(t, here, mechanism)
		for _, path := range []string{here, there} {
			assert.ErrorIs(t, try(path, mechanism), joblock.ErrBusy)
			assert.ErrorIs(t, try(path, mechanism, joblock.Shared()), joblock.ErrBusy)
		}
		holder.Release()

		holder = locktest.Hold(t, here, mechanism, joblock.Shared())
		for _, path := range []string{here, there} {
			assert.NoError(t, try(path, mechanism, joblock.Shared()))
			assert.ErrorIs(t, try(path, mechanism), joblock.ErrBusy)
		}
		holder.Release()
		assert.NoError(t, try(there, mechanism))
	})
	if p.NoFcntl {
		here, _ := p.paths(t)
		assert.ErrorIs(t, try(here, joblock.Fcntl()), errors.ErrUnsupported)
		locktest.Hold(t, here, joblock.Shared())
		_, err := joblock.LockContext(t.Context(), here, joblock.Priority(), joblock.Timeout(testkit.Patience))
		assert.ErrorIs(t, err, errors.ErrUnsupported)
	}
}

func sharedLockOutlastsAnother(t *testing.T, p place) {
	p.eachMechanism(t, func(t *testing.T, mechanism joblock.Option) {
		here, there := p.paths(t)
		first := testkit.Must(joblock.TryLock(here, mechanism, joblock.Shared()))
		defer testkit.Must(joblock.TryLock(here, mechanism, joblock.Shared())).Release()
		require.NoError(t, first.Release())
		assert.ErrorIs(t, try(there, mechanism), joblock.ErrBusy)
	})
}

func openFile(t *testing.T, p place) {
	here, there := p.paths(t)
	testkit.Write(t, here, "data")
	f := testkit.Must(os.Open(here))
	defer f.Close()
	lock := testkit.Must(joblock.TryLockFile(f))
	assert.ErrorIs(t, try(there), joblock.ErrBusy)
	require.NoError(t, lock.Release())
	assert.Equal(t, "data", testkit.Read(t, there))
}

func handle(t *testing.T, p place) {
	here, there := p.paths(t)
	h := testkit.Must(joblock.Open(here))
	defer h.Close()
	for range 2 {
		lock := testkit.Must(h.TryLock())
		_, err := h.TryLock()
		assert.ErrorIs(t, err, joblock.ErrBusy)
		assert.ErrorIs(t, try(there), joblock.ErrBusy)
		require.NoError(t, lock.Release())
		assert.NoError(t, try(there))
	}
}

func atMostTwoAndOneWaiter(t *testing.T, p place) {
	here, there := p.paths(t)
	wait := func(path string, patience time.Duration) error {
		lock, err := joblock.LockContext(t.Context(), path, joblock.AtMost(2), joblock.MaxWaiters(1), joblock.Timeout(patience))
		return errors.Join(err, lock.Release())
	}
	first := locktest.Hold(t, here, joblock.AtMost(2))
	locktest.Hold(t, there, joblock.AtMost(2))
	for _, path := range []string{here, there} {
		assert.ErrorIs(t, try(path, joblock.AtMost(2)), joblock.ErrBusy)
		assert.ErrorIs(t, try(path), joblock.ErrBusy)
	}

	// Of two that would wait, one is turned away.
	ends := make(chan error, 2)
	for _, path := range []string{here, there} {
		go func() { ends <- wait(path, 2*testkit.Patience) }()
	}
	assert.ErrorIs(t, testkit.Receive(t, ends), joblock.ErrBusy)
	first.Kill()
	assert.NoError(t, testkit.Receive(t, ends))
}

func waitEnds(t *testing.T, p place) {
	here, there := p.paths(t)
	holder := locktest.Hold(t, here)
	_, err := joblock.LockContext(t.Context(), there, joblock.Timeout(100*time.Millisecond))
	assert.ErrorIs(t, err, joblock.ErrBusy)
	assert.ErrorIs(t, err, context.DeadlineExceeded)

	waiter := testkit.Go(func() error {
		lock, err := joblock.LockContext(t.Context(), there)
		return errors.Join(err, lock.Release())
	})
	_, err = joblock.LockContext(t.Context(), here, joblock.Timeout(100*time.Millisecond))
	assert.ErrorIs(t, err, joblock.ErrBusy)
	assert.Empty(t, waiter)
	holder.Kill()
	assert.NoError(t, testkit.Receive(t, waiter))
}

func oneAtATime(t *testing.T, p place) {
	p.eachLocker(t, func(t *testing.T, locker string) {
		if locker != "job.File" {
			p.skipIfItStalls(t)
		}
		here, there := p.paths(t)
		witness := testkit.Path(t)
		var group sync.WaitGroup
		for _, path := range []string{here, here, there, there} {
			group.Go(func() {
				for range 5 {
					r := job.Run(t.Context(), lockers[locker](path), func(context.Context) error {
						if err := os.Mkdir(witness, 0o755); err != nil {
							return err
						}
						time.Sleep(2 * time.Millisecond)
						return os.Remove(witness)
					}, job.Wait(5*testkit.Patience)) // the last may wait for all, on an emulated server
					if !assert.NoError(t, errors.Join(r.Err, r.ReleaseErr)) {
						return
					}
				}
			})
		}
		group.Wait()
	})
}

func holderIsBusyUntilDead(t *testing.T, p place) {
	p.eachLocker(t, func(t *testing.T, locker string) {
		here, there := p.paths(t)
		holder := startRunner(t, runCommand(locker, here)).hold()
		for _, path := range []string{here, there} {
			r := job.Run(t.Context(), lockers[locker](path), nothing)
			require.Equal(t, job.Skipped, r.Outcome, r.Err)
		}
		holder.Kill()
		if locker != "dotlock.Dir" || !p.NoModes {
			r := job.Run(t.Context(), lockers[locker](there), nothing)
			assert.NoError(t, errors.Join(r.Err, r.ReleaseErr))
		}
	})
}

func removedLockFile(t *testing.T, p place) {
	here, there := p.paths(t)
	lock := testkit.Must(joblock.TryLock(here))
	defer lock.Release()
	require.NoError(t, os.Remove(there))
	require.NoError(t, lock.Refresh())
	assert.ErrorIs(t, try(there), joblock.ErrBusy)
	assert.ErrorIs(t, try(here), joblock.ErrBusy)
	require.NoError(t, lock.Release())
	assert.NoError(t, try(there))
}

func inspectIsNeverWrong(t *testing.T, p place) {
	here, there := p.paths(t)
	holder := locktest.Hold(t, here)
	assert.Regexp(t, "^held$|cannot tell", inspect(here))
	assert.Regexp(t, "^held$|cannot tell", inspect(there))
	holder.Release()
	assert.Regexp(t, "^free$|cannot tell", inspect(there))
}

// A worker that has lived for a while must not seem to have held its lock as long.
func ageIsTheLocks(t *testing.T, p place) {
	here, _ := p.paths(t)
	worker := startRunner(t, runCommand("job.File", here))
	time.Sleep(1200 * time.Millisecond) // the coarsest record of the time has whole seconds
	before := time.Now()
	worker.hold()
	var busy *job.BusyError
	require.ErrorAs(t, job.Run(t.Context(), job.File(here), nothing).Err, &busy)
	if p.NoAge {
		assert.Zero(t, busy.Since)
	} else {
		assert.WithinRange(t, busy.Since, before.Add(-time.Millisecond), time.Now().Add(time.Second))
	}
}

func oneTakerGetsAStaleDotlock(t *testing.T, p place) {
	p.skipIfItStalls(t)
	here, there := p.paths(t)
	var racers []runner
	for _, path := range []string{here, here, there, there} {
		racers = append(racers, startRunner(t, runCommand("dotlock.File", path)))
	}
	for range 5 {
		// Or this client may write to the last winner's file, which another has removed.
		fscheck.Revalidate(here)
		require.NoError(t, os.WriteFile(here, []byte("0"), 0o444)) // as lockfile(1) leaves it
		require.NoError(t, setDate(here, time.Now().Add(-time.Hour)))
		race(t, racers)
	}
	assert.NoError(t, os.Remove(filepath.Dir(here)), "nothing is left in it")
}

// race has the racers try at once, and requires that just one gets the lock.
func race(t *testing.T, racers []runner) {
	t.Helper()
	for _, r := range racers {
		r.Say("try")
	}
	var winners []runner
	for _, r := range racers {
		if line := r.Line(); line != "skipped" {
			require.Equal(t, "held", line)
			winners = append(winners, r)
		}
	}
	require.Len(t, winners, 1)
	winners[0].release()
}

func dotlockDatedInTheFuture(t *testing.T, p place) {
	here, there := p.paths(t)
	testkit.Write(t, here, "0")
	require.NoError(t, setDate(here, time.Now().Add(24*time.Hour)))
	assert.Equal(t, job.Skipped, job.Run(t.Context(), dotlock.File(there, dotlock.TTL(time.Hour)), nothing).Outcome)
	assert.NoError(t, job.Run(t.Context(), dotlock.File(there, dotlock.TTL(100*time.Millisecond)), nothing, job.Wait(testkit.Patience)).Err)
}
