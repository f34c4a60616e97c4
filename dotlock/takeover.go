package dotlock

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/fscheck"
	"github.com/joblock/joblock/internal/lockpath"
	"github.com/joblock/joblock/internal/wait"
)

// silenceOfTheDead is how long a lock of ours must go untouched for its holder
// to count as dead, where the flock cannot tell. It allows for file systems that
// cache a time for a second, or round it to two.
const silenceOfTheDead = 3 * time.Second

// removeAbandoned removes the lock at the path, which info describes, if it is
// ours and its holder is dead, or if it is a script's and stale. Otherwise it
// returns ErrBusy, or fs.ErrNotExist if that lock has gone meanwhile.
func (l *locker) removeAbandoned(ctx context.Context, info fs.FileInfo) error {
	if err := l.fits(info); err != nil {
		return err
	}
	f, err := openLock(l.path)
	if errors.Is(err, fs.ErrPermission) {
		return l.judgeUnreadable(ctx, info)
	} else if err != nil {
		return err
	}
	defer f.Close()
	if info, err = f.Stat(); err != nil {
		return err
	}
	ours, err := l.examine(f)
	if err != nil {
		return l.unlessGone(f, err)
	}
	if !ours {
		if err := l.requireStale(info); err != nil {
			return err
		}
	}

	// A live holder of ours has the flock, and so has whoever is taking over.
	release, err := l.flockForTakeover(ctx, f)
	if err != nil {
		return l.unlessGone(f, err)
	}
	defer release()

	// What we learnt without the flock counts only if the lock is still the same.
	var silence time.Duration
	if ours && fscheck.MayHideLocks(lockpath.Parent(l.path)) {
		silence = silenceOfTheDead
	}
	if err := l.requireUntouched(ctx, info, silence); err != nil {
		return err
	}
	if err = l.remove(l.path); errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("this lock is abandoned, but this user may not remove it: %w: %s", fs.ErrPermission, removeByHand)
	}
	return err
}

// unlessGone returns err, or fs.ErrNotExist if f has left the path, which then
// explains err.
func (l *locker) unlessGone(f *os.File, err error) error {
	if there, statErr := isAt(f, l.path); !there && statErr == nil {
		return fs.ErrNotExist
	}
	return err
}

const removeByHand = "remove it as its owner or as root; users who share a lock need a directory that all of them can write to, without the sticky bit"

// judgeUnreadable is removeAbandoned for another user's lock that was made under
// a strict umask. Without its flock we may not take it over. But if it would be
// ours to take, "busy" would skip every run from now on, so that is an error.
func (l *locker) judgeUnreadable(ctx context.Context, info fs.FileInfo) error {
	var err error
	if l.mayBeOurs(info) {
		err = l.requireUntouched(ctx, info, silenceOfTheDead)
	} else {
		err = l.requireStale(info)
	}
	if err != nil {
		return err
	}
	return fmt.Errorf("this lock seems abandoned, but this user may not read it: %w: %s", fs.ErrPermission, removeByHand)
}

// requireUntouched watches the lock that was describes for d, and looks at it at
// least once. It returns ErrBusy if the lock is touched, and fs.ErrNotExist if
// it leaves the path.
func (l *locker) requireUntouched(ctx context.Context, was fs.FileInfo, d time.Duration) error {
	for start := time.Now(); ; {
		fscheck.Revalidate(l.path)
		switch now, err := os.Lstat(l.path); {
		case err != nil:
			return err
		case !os.SameFile(now, was):
			return fs.ErrNotExist
		case !now.ModTime().Equal(was.ModTime()):
			return joblock.ErrBusy
		case time.Since(start) >= d:
			return nil
		}
		if err := wait.Sleep(ctx, touchEvery/20); err != nil {
			return err
		}
	}
}

// flockForTakeover makes sure that no holder of ours has the lock f, and that
// nobody else is taking it over, until release is called.
func (l *locker) flockForTakeover(ctx context.Context, f *os.File) (release func(), err error) {
	lock, err := joblock.TryLockFile(f)
	if !errors.Is(err, fs.ErrPermission) {
		return func() { _ = lock.Release() }, err
	}

	// On NFS an exclusive flock needs permission to write, which we lack for
	// another user's file and for any that lockfile(1) made. A shared flock
	// meets a holder just as well, and those who take one go one at a time
	// through the lock of a second file.
	if lock, err = joblock.TryLockFile(f, joblock.Shared()); err != nil {
		return nil, err
	}
	turnPath := turnFile(l.path)
	turn, err := takeTurn(ctx, turnPath)
	if err != nil {
		_ = lock.Release()
		return nil, err
	}
	return func() { _, _, _ = os.Remove(turnPath), turn.Release(), lock.Release() }, nil
}

// turnFile names the second file of flockForTakeover. It is a stored format.
func turnFile(path string) string {
	dir, name := filepath.Split(path)
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(name))
	return fmt.Sprintf("%s.joblock-%016x", dir, hash.Sum64())
}

func takeTurn(ctx context.Context, path string) (*joblock.Lock, error) {
	// A file that another user has just made is not writable for a moment.
	const retries = 8
	var backoff wait.Backoff
	for try := 0; ; try++ {
		turn, err := joblock.TryLock(path, joblock.Perm(0o666), joblock.NoGuard())
		if !errors.Is(err, fs.ErrPermission) || try == retries || backoff.Sleep(ctx) != nil {
			return turn, err
		}
	}
}
