//go:build linux

package main

import (
	"io"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/joblock/joblock/internal/testing/testkit"
)

// systemCalls makes the calls of a free, guarded TryLock and Release with nothing
// around them, to show how much of the cost is the library's own.
func systemCalls(path string) func() {
	dirPath := filepath.Dir(path)
	open := func(path string, flags int) int { return testkit.Must(unix.Open(path, flags|unix.O_CLOEXEC, 0o644)) }
	record := func(dir, command int, lock unix.Flock_t) {
		testkit.Check(unix.FcntlFlock(uintptr(dir), command, &lock))
	}
	mark := func(path string) int {
		dir := open(path, unix.O_DIRECTORY)
		record(dir, unix.F_OFD_SETLK, unix.Flock_t{Type: unix.F_RDLCK, Len: 1})
		record(dir, unix.F_OFD_GETLK, unix.Flock_t{Type: unix.F_WRLCK, Len: 2})
		return dir
	}
	testkit.Check(unix.Close(open(path, unix.O_CREAT)))
	return func() {
		var stat unix.Stat_t
		fd := open(path, unix.O_NONBLOCK)
		testkit.Check(unix.Fstat(fd, &stat))
		testkit.Check(unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB))
		testkit.Check(unix.Lstat(path, &stat))
		dir := mark(dirPath)
		testkit.Must(unix.Seek(dir, time.Now().UnixMilli(), io.SeekStart))
		unix.Geteuid()
		root := mark("/")

		record(root, unix.F_OFD_SETLK, unix.Flock_t{Type: unix.F_UNLCK})
		record(dir, unix.F_OFD_SETLK, unix.Flock_t{Type: unix.F_UNLCK})
		testkit.Check(unix.Flock(fd, unix.LOCK_UN))
		for _, fd := range [...]int{fd, dir, root} {
			testkit.Check(unix.Close(fd))
		}
	}
}
