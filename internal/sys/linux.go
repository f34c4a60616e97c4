//go:build linux && !joblock_portable

package sys

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/joblock/joblock/internal/proc"
)

// Linux reports whether this build has record locks, the guard, the kernel
// wait and Inspect.
const Linux = true

func descriptorPath(fd FD) (string, bool) { return "/proc/self/fd/" + strconv.Itoa(fd), true }

// open is unix.Open without its allocation, which is a large part of what a
// busy try costs outside the kernel. Abs has refused a path with a NUL.
func open(path string, flags int, perm uint32) (FD, error) {
	var name [192]byte
	if copy(name[:], path) == len(name) {
		return unix.Open(path, flags, perm)
	}
	cwd := unix.AT_FDCWD
	fd, _, errno := syscall.Syscall6(unix.SYS_OPENAT, uintptr(cwd), uintptr(unsafe.Pointer(&name)), uintptr(flags|unix.O_LARGEFILE), uintptr(perm), 0, 0)
	if errno != 0 {
		return -1, errno
	}
	return FD(fd), nil
}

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

// Vet refuses a file whose lock would exclude nobody on other NFS clients, and
// sets f.Remote.
func Vet(f *File, kind Kind) error {
	if unix.Major(f.Dev) != 0 { // a block device
		return nil
	}
	var stat unix.Statfs_t
	if err := retry(func() error { return unix.Fstatfs(f.FD, &stat) }); err != nil {
		return err
	}
	if f.Remote = stat.Type == unix.NFS_SUPER_MAGIC; !f.Remote {
		return nil
	}
	if f.Type.IsDir() {
		return fmt.Errorf("a lock on an NFS directory excludes no other client; lock a file in it: %w", errors.ErrUnsupported)
	}
	mount, err := proc.MountOf(f.FD)
	if err != nil {
		return fmt.Errorf("cannot check that this NFS mount shares its locks: %w", err)
	}
	local := "local_lock=flock"
	if kind.Fcntl {
		local = "local_lock=posix"
	}
	for _, option := range []string{"nolock", "local_lock=all", local} {
		if slices.Contains(mount.Options, option) {
			return fmt.Errorf("this NFS mount has the option %s, so a lock excludes no other client; mount it without: %w",
				option, errors.ErrUnsupported)
		}
	}
	return nil
}

// Revalidate has an NFS client ask the server whether the directories that name
// path have changed. Otherwise even an open goes by what it last heard.
func Revalidate(path string) {
	// The lookup that follows meets any error again.
	chain, _ := Chain(path)
	for _, step := range chain {
		_ = unix.Statx(unix.AT_FDCWD, Parent(step), unix.AT_STATX_FORCE_SYNC, unix.STATX_MTIME, new(unix.Statx_t))
	}
}

// Stamp keeps t as fd's offset, where it lives and dies with the lock and
// other processes can read it. A file system may refuse; the lock holds anyway.
func Stamp(fd FD, t time.Time) { _, _ = unix.Seek(fd, t.UnixMilli(), io.SeekStart) }

// Unstamp puts fd's offset back at the start.
func Unstamp(fd FD) { _, _ = unix.Seek(fd, 0, io.SeekStart) }

// Stamped returns the time that Stamp left as an offset, if it can be one.
func Stamped(offset int64) (time.Time, bool) {
	const year2020 = 1_577_836_800_000
	return time.UnixMilli(offset), offset > year2020 && offset < time.Now().Add(24*time.Hour).UnixMilli()
}
