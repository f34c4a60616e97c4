package sys

import (
	"errors"

	"golang.org/x/sys/windows"
)

// Locks are mandatory here, so ours is on a byte that no file reaches. A plain
// lock file gets one on byte 0 too, which is where gofrs/flock has its own.
const farByte = 1 << 62

func (f *File) plain() bool { return f.ByPath && f.Empty }

// TryLock locks f, or returns ErrHeld.
func TryLock(f *File, kind Kind) error {
	err := lockByte(f.FD, kind, farByte)
	if err == nil && f.plain() {
		if err = lockByte(f.FD, kind, 0); err != nil {
			_ = unlockByte(f.FD, farByte) // closing the handle follows, or another try
		}
	}
	return err
}

// Unlock frees f's lock.
func Unlock(f *File, _ Kind) (err error) {
	if f.plain() {
		err = unlockByte(f.FD, 0)
	}
	return errors.Join(err, unlockByte(f.FD, farByte))
}

// NeedsWrite is never so.
func NeedsWrite(error) bool { return false }

func at(offset uint64) *windows.Overlapped {
	return &windows.Overlapped{Offset: uint32(offset), OffsetHigh: uint32(offset >> 32)}
}

func lockByte(fd FD, kind Kind, offset uint64) error {
	flags := uint32(windows.LOCKFILE_FAIL_IMMEDIATELY)
	if !kind.Shared {
		flags |= windows.LOCKFILE_EXCLUSIVE_LOCK
	}
	err := windows.LockFileEx(fd, flags, 0, 1, 0, at(offset))
	if err == windows.ERROR_LOCK_VIOLATION {
		return ErrHeld
	}
	return err
}

func unlockByte(fd FD, offset uint64) error { return windows.UnlockFileEx(fd, 0, 1, 0, at(offset)) }
