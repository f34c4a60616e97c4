//go:build linux && !joblock_portable

package sys

import (
	"strconv"

	"golang.org/x/sys/unix"
)

// Linux reports whether this build has record locks, the guard, the kernel
// wait and Inspect.
const Linux = true

func descriptorPath(fd FD) (string, bool) { return "/proc/self/fd/" + strconv.Itoa(fd), true }

// recordLock is flock(2) in terms of a whole-file OFD lock.
func recordLock(fd FD, operation int) error {
	lock := unix.Flock_t{Type: unix.F_UNLCK}
	switch operation &^ unix.LOCK_NB {
	case unix.LOCK_SH:
		lock.Type = unix.F_RDLCK
	case unix.LOCK_EX:
		lock.Type = unix.F_WRLCK
	}
	command := unix.F_OFD_SETLKW
	if operation&unix.LOCK_NB != 0 {
		command = unix.F_OFD_SETLK
	}
	return unix.FcntlFlock(uintptr(fd), command, &lock)
}

// Range is fcntl(2) for a byte-range lock.
func Range(fd FD, command int, lock *unix.Flock_t) error {
	return retry(func() error { return unix.FcntlFlock(uintptr(fd), command, lock) })
}

// Fstatfs describes the file system of an open file.
func Fstatfs(fd FD) (stat unix.Statfs_t, err error) {
	err = retry(func() error { return unix.Fstatfs(fd, &stat) })
	return stat, err
}
