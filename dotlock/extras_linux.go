//go:build !joblock_portable

package dotlock

import (
	"errors"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

var hasProc = sync.OnceValue(func() bool { return unix.Access("/proc/self/fd", unix.F_OK) == nil })

// createUnnamed makes a file that vanishes with the process unless it is linked.
func createUnnamed(dir string) (*os.File, error) {
	if !hasProc() {
		return nil, errors.ErrUnsupported
	}
	return os.OpenFile(dir, os.O_WRONLY|unix.O_TMPFILE|unix.O_NONBLOCK, fileMode) // without O_NONBLOCK, OpenFile spends calls on setting and clearing it
}

func linkUnnamed(f *os.File, path string) error {
	return os.NewSyscallError("link", unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(int(f.Fd())), unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW))
}

// birth returns when path was made, if its file system keeps that.
func birth(path string) (time.Time, bool) {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &stat)
	return time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec)), err == nil && stat.Mask&unix.STATX_BTIME != 0 && stat.Btime.Sec != 0
}
