package joblock

import (
	"io/fs"
	"time"

	"github.com/joblock/joblock/internal/config"
)

// An Option changes how a lock is taken. A nil Option changes nothing.
type Option interface{ isOption() }

// setting is the only kind of Option.
type setting func(*config.Config)

func (setting) isOption() {}

// Set is what [config.Of] calls.
func (s setting) Set(c *config.Config) { s(c) }

// Shared takes a lock that other shared holders may have at the same time, and
// that excludes only exclusive ones. Shared holders that keep overlapping can
// starve an exclusive waiter.
func Shared() Option { return setting(func(c *config.Config) { c.Shared = true }) }

// Timeout bounds the wait of [LockContext] and [LockFileContext]. With zero or
// less they try once. [TryLock] and [TryLockFile] never wait, whatever d is.
func Timeout(d time.Duration) Option {
	return setting(func(c *config.Config) { c.Timeout, c.HasTimeout = d, true })
}

// Fcntl takes a record lock on the whole file instead of a flock(2) lock, to
// exclude programs that use fcntl(2) or lockf(3). On a local file system the
// two kinds do not see each other.
//
// The lock belongs to its open file description, so closing the same file
// elsewhere in the process does not drop it. An exclusive one needs permission
// to write the file. Fcntl needs Linux; elsewhere the call fails with
// [errors.ErrUnsupported].
func Fcntl() Option { return setting(func(c *config.Config) { c.Fcntl = true }) }

// Perm gives a lock file that this call creates exactly this mode, whatever the
// umask. The default is 0666 less the umask. An existing file keeps its mode.
// Whoever may read the file may also enter the directories that [CreateDir] makes.
func Perm(mode fs.FileMode) Option {
	return setting(func(c *config.Config) { c.Perm, c.HasPerm = mode, true })
}

// CreateDir makes missing parent directories, with mode 0777 less the umask.
// Without it they are an error, so that a typo does not make a second lock.
func CreateDir() Option { return setting(func(c *config.Config) { c.CreateDir = true }) }

// NoGuard goes without the guard, so that removing the lock file lets a second
// holder in. It is for thousands of locks held at once in one directory, where
// the guard's cost grows with their number.
func NoGuard() Option { return setting(func(c *config.Config) { c.NoGuard = true }) }
