package joblock_test

import (
	"io/fs"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/testkit"
)

func isLockCall(c testkit.Call) bool {
	return c.Name == "flock" || (c.Name == "fcntl" && c.Args[1] == unix.F_OFD_SETLK)
}

func TestFileSystemWithoutLocks(t *testing.T) {
	eachMechanism(t, func(t *testing.T, mechanism string) {
		for _, errno := range []unix.Errno{unix.ENOSYS, unix.ENOLCK, unix.EOPNOTSUPP} {
			path := testkit.Path(t)
			var tried, waited error
			testkit.Intercept(t, func(c testkit.Call) unix.Errno {
				if isLockCall(c) {
					return errno
				}
				return 0
			}, func() {
				_, tried = joblock.TryLock(path, options(mechanism)...)
				_, waited = joblock.LockContext(t.Context(), path, options(mechanism)...)
			})
			for _, err := range []error{tried, waited} {
				assert.ErrorIs(t, err, errno)
				assert.ErrorAs(t, err, new(*fs.PathError))
				assert.NotErrorIs(t, err, joblock.ErrBusy)
				assert.ErrorContains(t, err, "put the lock file on a local one")
			}
		}
	})
}

func TestFileReplacedBetweenOpenAndLock(t *testing.T) {
	for name, mishap := range mishaps {
		path := testkit.Path(t)
		var (
			lock   *joblock.Lock
			err    error
			staged bool
		)
		testkit.Intercept(t, func(c testkit.Call) unix.Errno {
			if isLockCall(c) && !staged {
				staged = true
				mishap(path)
			}
			return 0
		}, func() { lock, err = joblock.TryLock(path, joblock.NoGuard()) })
		require.NoError(t, err)
		require.True(t, staged)
		assert.Equal(t, "busy", ask(t, path, ""), name)
		require.NoError(t, lock.Release())
	}
}

func TestFileUnderALease(t *testing.T) {
	path := testkit.Path(t)
	f := testkit.Must(os.Create(path))
	defer f.Close()
	testkit.Must(unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_WRLCK))
	rival := testkit.Start(t, testkit.Self("try", path, ""))
	testkit.Until(t, "the lease is recalled", func() bool {
		return testkit.Must(unix.FcntlInt(f.Fd(), unix.F_GETLEASE, 0)) != unix.F_WRLCK
	})
	require.NoError(t, f.Close())
	rival.Expect("free")
}
