//go:build darwin || dragonfly || freebsd || illumos || linux || netbsd || openbsd

package sys

import "golang.org/x/sys/unix"

// TryLock locks f, or returns ErrHeld.
func TryLock(f *File, kind Kind) error {
	err := setLock(f.FD, kind, kind.operation()|unix.LOCK_NB)
	if err == unix.EWOULDBLOCK {
		return ErrHeld
	}
	return err
}

// Block sleeps in the kernel until fd is locked.
func Block(fd FD, kind Kind) error { return setLock(fd, kind, kind.operation()) }

// Unlock frees f's lock for every process that shares its description.
func Unlock(f *File, kind Kind) error { return setLock(f.FD, kind, unix.LOCK_UN|unix.LOCK_NB) }

// NeedsWrite reports whether a lock failed only because its descriptor is
// read-only, as an exclusive flock does on NFS.
func NeedsWrite(err error) bool { return err == unix.EBADF }

func (k Kind) operation() int {
	if k.Shared {
		return unix.LOCK_SH
	}
	return unix.LOCK_EX
}

// setLock applies a flock(2) operation with kind's mechanism.
func setLock(fd FD, kind Kind, operation int) error {
	return retry(func() error {
		if kind.Fcntl {
			return recordLock(fd, operation)
		}
		return unix.Flock(fd, operation)
	})
}
