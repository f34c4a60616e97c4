//go:build !joblock_portable

package fscheck

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/joblock/joblock/internal/lockpath"
	"github.com/joblock/joblock/internal/sys"
)

// tryLockSMB locks f through a handle at the server that nobody else uses. It
// returns fs.ErrNotExist if f has lost its name.
//
// On SMB a lock belongs to a handle. When a file is opened again with the same
// flags, by any process, Linux reuses the handle that it has, and closing either
// descriptor then frees the lock. So a mere skip on the holder's machine would
// let another machine in.
//
// Therefore the lock goes on a descriptor with O_SYNC, a flag that other programs
// do not open a lock file with. To keep our own takers from sharing that handle,
// they take turns, and each first opens the file plainly: Linux considers only
// the newest handle for reuse. In case it ever considers them all, a taker that
// finds the lock held opens nothing.
func tryLockSMB(f *sys.File, kind sys.Kind) error {
	endTurn, err := awaitTurn(f)
	if err != nil {
		return err
	}
	defer endTurn()

	probe := unix.Flock_t{Type: unix.F_WRLCK}
	if kind.Shared {
		probe.Type = unix.F_RDLCK
	}
	if err := sys.Range(f.FD, unix.F_OFD_GETLK, &probe); err != nil {
		return err
	} else if probe.Type != unix.F_UNLCK {
		return sys.ErrHeld
	}

	plain, err := reopen(f, 0)
	if err != nil {
		return err
	}
	defer sys.Close(plain)
	var own sys.File
	if own.FD, err = reopen(f, unix.O_SYNC); err != nil {
		return err
	}
	defer own.Close()
	if err := sys.TryLock(&own, kind); err == unix.EACCES { // how SMB says "held"
		return sys.ErrHeld
	} else if err != nil {
		return err
	}
	if err = checkName(f); err == nil {
		err = unix.Dup3(own.FD, f.FD, unix.O_CLOEXEC)
	}
	if err != nil {
		_ = sys.Unlock(&own, kind)
	}
	return err
}

// errRenamed means that another client has renamed or replaced an open file.
var errRenamed = fmt.Errorf("another SMB client has renamed or replaced the lock file: %w", fs.ErrNotExist)

// checkName returns an error that matches fs.ErrNotExist if f has lost its name.
// A stat would not tell: the client answers it through a handle that it has. An
// open with flags that no such handle has goes to the server by name.
func checkName(f *sys.File) error {
	fd, err := reopen(f, unix.O_DSYNC)
	if err == nil {
		_ = sys.Close(fd)
	}
	return err
}

func reopen(f *sys.File, flags int) (sys.FD, error) {
	self, _ := sys.DescriptorPath(f.FD)
	fd, err := sys.OpenFlags(self, unix.O_RDONLY|flags, 0)
	if err == unix.EINVAL || err == unix.ESTALE {
		err = errRenamed
	}
	return fd, err
}

// awaitTurn returns once no other taker on this machine is in tryLockSMB for f.
// If one stays there, the lock counts as held.
//
// Locks on an SMB directory never leave the machine. They can only be read
// locks, so each taker locks the byte with the file's inode number, and backs off
// if someone else has locked it too.
func awaitTurn(f *sys.File) (end func(), err error) {
	const patience, longestPause = 2 * time.Second, 10 * time.Millisecond
	self, _ := sys.DescriptorPath(f.FD)
	path, err := os.Readlink(self)
	if err != nil {
		return nil, err
	}
	dir, err := sys.OpenFlags(lockpath.Parent(path), unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	onByte := func(command int, lockType int16) (found int16, err error) {
		lock := unix.Flock_t{Type: lockType, Start: int64(f.Ino & math.MaxInt64), Len: 1}
		err = sys.Range(dir, command, &lock)
		return lock.Type, err
	}
	end = func() {
		_, _ = onByte(unix.F_OFD_SETLK, unix.F_UNLCK)
		_ = sys.Close(dir)
	}
	for start := time.Now(); ; time.Sleep(rand.N(longestPause)) {
		_, err := onByte(unix.F_OFD_SETLK, unix.F_RDLCK)
		rival, probeErr := onByte(unix.F_OFD_GETLK, unix.F_WRLCK)
		switch err = errors.Join(err, probeErr); {
		case err == nil && rival == unix.F_UNLCK:
			return end, nil
		case err == nil && time.Since(start) < patience:
			_, _ = onByte(unix.F_OFD_SETLK, unix.F_UNLCK)
			continue
		case err == nil:
			err = sys.ErrHeld
		}
		end()
		return nil, err
	}
}

// Displaced reports whether err, from opening or creating path, means that
// someone still has open a file that was removed or renamed from there. SMB keeps
// a removed file's name until then, so that it can be neither opened nor created.
// And a client that has a renamed file open gets EINVAL for its old name.
func Displaced(path string, err error) bool {
	invalid := errors.Is(err, unix.EINVAL)
	if !invalid && !errors.Is(err, fs.ErrExist) {
		return false
	}
	if !isSMB(typeAt(lockpath.Parent(path))) {
		return false
	}
	if !invalid {
		_, err = StatAfresh(path)
	}
	return invalid || errors.Is(err, fs.ErrNotExist)
}
