//go:build unix

package advice

import (
	"errors"
	"syscall"
)

func forErrno(err error) error {
	var errno syscall.Errno
	if !errors.As(err, &errno) {
		return err
	}
	switch errno {
	case syscall.EACCES, syscall.EPERM:
		return With(err, "this user must be able to read the lock file (and write it, for %s or on NFS) or to create it; see %s", Fcntl, Perm)
	case syscall.EROFS:
		return With(err, "create the lock file beforehand, or choose a directory that this user can write to")
	case syscall.ENOLCK, syscall.ENOSYS, syscall.EOPNOTSUPP:
		return With(err, "this file system gives no locks; put the lock file on a local one")
	case syscall.EMFILE, syscall.ENFILE:
		return With(err, "close other files or raise the limit (ulimit -n)")
	case syscall.ENOSPC, syscall.EDQUOT:
		return With(err, "free some space, or create the lock file beforehand")
	case syscall.ENOTDIR:
		return With(err, "a part of the path before its last name is a file; correct the path")
	case syscall.ELOOP:
		return With(err, "correct the symlinks on the path")
	case syscall.ENAMETOOLONG:
		return With(err, "choose a shorter path")
	case syscall.EISDIR:
		return With(err, "a directory cannot take a record lock; lock a file, or leave out %s", Fcntl)
	case syscall.ENXIO:
		return With(err, "the path is a socket or a device; lock a regular file or a directory")
	case syscall.ETXTBSY:
		return With(err, "a running program cannot be opened for writing, which this lock needs; lock another file")
	case syscall.EIO, syscall.ESTALE:
		return With(err, "check the disk or the mount, then try again")
	}
	return err
}
