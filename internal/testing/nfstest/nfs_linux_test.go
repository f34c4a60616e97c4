//go:build nfs

// Package nfstest runs in the guest of scripts/test-nfs, where /a and /b are one
// export as two clients see it.
package nfstest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/dotlock"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/locktest"
)

var files int

// paths returns a new file's path on each client.
func paths() (a, b string) {
	files++
	return fmt.Sprint("/a/", files), fmt.Sprint("/b/", files)
}

func try(path string, opts ...joblock.Option) error {
	lock, err := joblock.TryLock(path, opts...)
	return errors.Join(err, lock.Release())
}

func TestModesAcrossClients(t *testing.T) {
	for _, mechanism := range []joblock.Option{nil, joblock.Fcntl()} {
		a, b := paths()
		holder := locktest.Hold(t, a, mechanism)
		assert.ErrorIs(t, try(b, mechanism), joblock.ErrBusy)
		assert.ErrorIs(t, try(b, mechanism, joblock.Shared()), joblock.ErrBusy)
		holder.Release()

		holder = locktest.Hold(t, a, mechanism, joblock.Shared())
		assert.ErrorIs(t, try(b, mechanism), joblock.ErrBusy)
		assert.NoError(t, try(b, mechanism, joblock.Shared()))
		holder.Release()
		assert.NoError(t, try(b, mechanism))
	}
}

func TestFlockAndFcntlConflict(t *testing.T) {
	a, b := paths()
	locktest.Hold(t, a)
	assert.ErrorIs(t, try(b, joblock.Fcntl()), joblock.ErrBusy)
	assert.Error(t, exec.Command("flock", "-n", b, "true").Run())
}

func TestOpenFile(t *testing.T) {
	a, b := paths()
	testkit.Write(t, a, "data")
	f := testkit.Must(os.Open(a))
	defer f.Close()
	defer testkit.Must(joblock.TryLockFile(f)).Release()
	assert.Equal(t, "data", testkit.Read(t, a))
	assert.ErrorIs(t, try(b), joblock.ErrBusy)
}

func TestWaitRunsOutAndAKilledHolderFrees(t *testing.T) {
	a, b := paths()
	holder := locktest.Hold(t, a)
	waiter := testkit.Go(func() error {
		lock, err := joblock.LockContext(t.Context(), b)
		return errors.Join(err, lock.Release())
	})
	_, err := joblock.LockContext(t.Context(), b, joblock.Timeout(300*time.Millisecond))
	assert.ErrorIs(t, err, joblock.ErrBusy)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.Empty(t, waiter)
	holder.Kill()
	assert.NoError(t, testkit.Receive(t, waiter))
}

func TestOneAtATime(t *testing.T) {
	a, b := paths()
	var group sync.WaitGroup
	for _, path := range []string{a, a, b, b} {
		group.Go(func() {
			for range 50 {
				lock, err := joblock.LockContext(t.Context(), path)
				if !assert.NoError(t, err) {
					return
				}
				assert.True(t, testkit.Alone("/tmp/witness"))
				assert.NoError(t, lock.Release())
			}
		})
	}
	group.Wait()
}

func TestRefreshSeesAnotherClientsReplacement(t *testing.T) {
	a, b := paths()
	lock := testkit.Must(joblock.TryLock(a))
	defer lock.Release()
	for _, replace := range []bool{true, false} {
		require.NoError(t, lock.Refresh())
		if replace {
			testkit.Write(t, b+".new", "")
			require.NoError(t, os.Rename(b+".new", b))
		} else {
			require.NoError(t, os.Remove(b))
		}
		require.NoError(t, lock.Refresh())
		assert.ErrorIs(t, try(b), joblock.ErrBusy)
	}
}

func TestFileMadeByAnotherClientAfterAMiss(t *testing.T) {
	a, b := paths()
	assert.NoFileExists(t, b) // which the client remembers
	locktest.Hold(t, a)
	status, err := joblock.Inspect(b)
	require.NoError(t, err)
	assert.True(t, status.Held)
	assert.ErrorIs(t, try(b), joblock.ErrBusy)
}

func TestInspect(t *testing.T) {
	a, b := paths()
	holder := locktest.Hold(t, a)
	assert.Equal(t, holder.PID(), testkit.Must(joblock.Inspect(a)).Holders[0].PID)
	assert.Equal(t, joblock.Status{Held: true}, testkit.Must(joblock.Inspect(b)))
	holder.Release()
	assert.Zero(t, testkit.Must(joblock.Inspect(b)))
}

func TestWhatWouldOnlyLookLockedIsRefused(t *testing.T) {
	for reason, err := range map[string]error{
		"NFS directory":           try("/a"),
		"option nolock":           try("/nolock/1"),
		"option local_lock=flock": try("/local_lock=flock/1"),
		"option local_lock=posix": try("/local_lock=posix/1", joblock.Fcntl()),
	} {
		assert.ErrorContains(t, err, reason)
		assert.ErrorIs(t, err, errors.ErrUnsupported)
	}
}

func TestDotlock(t *testing.T) {
	a, b := paths()
	nothing := func(context.Context) error { return nil }
	r := job.Run(t.Context(), dotlock.File(a), func(ctx context.Context) error {
		assert.Equal(t, job.Skipped, job.Run(ctx, dotlock.File(b, dotlock.TTL(1)), nothing).Outcome)
		return nil
	})
	require.NoError(t, errors.Join(r.Err, r.ReleaseErr))
	require.NoError(t, job.Run(t.Context(), dotlock.File(b), nothing).Err)

	testkit.Write(t, a, "0\njoblock\n") // as a dead holder leaves it
	require.NoError(t, job.Run(t.Context(), dotlock.File(b), nothing).Err)

	assert.ErrorIs(t, job.Run(t.Context(), dotlock.Dir(b), nothing).Err, errors.ErrUnsupported)
	assert.NoDirExists(t, b)
}
