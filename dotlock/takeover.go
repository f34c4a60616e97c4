package dotlock

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/sys"
)

// attempt takes the lock if it is free, dead or stale.
func (l *locker) attempt() (*held, error) {
	if l.err != nil {
		return nil, l.err
	}
	const rounds = 100 // each means that someone else came or went
	for range rounds {
		info, err := os.Lstat(l.path)
		if err == nil {
			err = l.clear(info)
		} else if errors.Is(err, fs.ErrNotExist) {
			var h *held
			if h, err = l.create(l.path); errors.Is(err, fs.ErrNotExist) {
				return nil, fmt.Errorf("create the directory %s first: %w", sys.Parent(l.path), err)
			} else if !errors.Is(err, fs.ErrExist) {
				return h, err
			}
			continue
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return nil, joblock.ErrBusy
}

// clear removes the lock at the path if its holder is dead or it is stale, and
// otherwise returns ErrBusy. It returns nil if the lock has changed meanwhile.
func (l *locker) clear(info fs.FileInfo) error {
	if err := l.fits(info); err != nil {
		return err
	}
	f, err := openLock(l.path)
	if errors.Is(err, fs.ErrPermission) && !l.seemsStale(info) {
		return joblock.ErrBusy // another user's, made under a strict umask
	} else if err != nil {
		return err
	}
	defer f.Close()
	if err := l.abandoned(f); err != nil {
		return err
	}

	// A live holder of ours has the flock, and so has whoever is taking over.
	// Nothing that we knew without it counts.
	lock, err := joblock.TryLockFile(f)
	defer lock.Release()
	if there, statErr := isAt(f, l.path); !there {
		return statErr
	} else if err != nil {
		return err
	}
	if err := l.abandoned(f); err != nil {
		return err
	}
	return l.remove(l.path)
}

// abandoned returns nil if f may be removed by whoever gets its flock.
func (l *locker) abandoned(f *os.File) error {
	if ours, err := l.examine(f); ours || err != nil {
		return err
	}
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if !l.seemsStale(info) {
		return joblock.ErrBusy
	}
	// A file server's clock, which set the lock's time, may be behind ours.
	now, err := clockOf(sys.Parent(l.path))
	if err == nil && now.Sub(info.ModTime()) <= l.ttl {
		return joblock.ErrBusy
	}
	return err
}

func (l *locker) seemsStale(info fs.FileInfo) bool {
	return l.ttl > 0 && time.Since(info.ModTime()) > l.ttl
}

// clockOf returns the time by a directory's file system.
func clockOf(dir string) (time.Time, error) {
	d, err := newDraft(dir)
	if err != nil {
		return time.Time{}, err
	}
	defer d.Close()
	defer d.discard()
	info, err := d.Stat()
	if err != nil {
		return time.Time{}, err
	}
	return info.ModTime(), nil
}

// isAt reports whether path names f itself.
func isAt(f *os.File, path string) (bool, error) {
	sys.Revalidate(path)
	there, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	open, statErr := f.Stat()
	if err := cmp.Or(err, statErr); err != nil {
		return false, err
	}
	return os.SameFile(open, there), nil
}

func notALock(what string) error {
	return fmt.Errorf("this is %s, not a lock, so it stays; correct the path, or move it away", what)
}
