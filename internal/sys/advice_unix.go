//go:build darwin || dragonfly || freebsd || illumos || linux || netbsd || openbsd

package sys

import (
	"errors"

	"golang.org/x/sys/unix"
)

// Advice says what a user can do about a failed system call, or is empty.
func Advice(err error) string {
	var errno unix.Errno
	if !errors.As(err, &errno) {
		return ""
	}
	switch errno {
	case unix.EACCES, unix.EPERM:
		return "this user must be able to read the lock file (and write it, for Fcntl or on NFS) or to create it; see joblock.Perm"
	case unix.EROFS:
		return "create the lock file beforehand, or choose a writable directory such as /run/lock"
	case unix.ENOLCK, unix.ENOSYS, unix.EOPNOTSUPP:
		return "this file system gives no locks; put the lock file on a local one, such as /run/lock"
	case unix.EMFILE, unix.ENFILE:
		return "close other files or raise the limit (ulimit -n)"
	case unix.ENOSPC, unix.EDQUOT:
		return "free some space, or create the lock file beforehand"
	case unix.ENOTDIR:
		return "a part of the path before its last name is a file; correct the path"
	case unix.ELOOP:
		return "correct the symlinks on the path"
	case unix.ENAMETOOLONG:
		return "choose a shorter path"
	case unix.EISDIR:
		return "a directory cannot take a record lock; lock a file, or leave out joblock.Fcntl"
	case unix.ENXIO:
		return "the path is a socket or a device; lock a regular file or a directory"
	case unix.ETXTBSY:
		return "a running program cannot be opened for writing, which this lock needs; lock another file"
	case unix.EIO, unix.ESTALE:
		return "check the disk or the mount, then try again"
	}
	return ""
}
