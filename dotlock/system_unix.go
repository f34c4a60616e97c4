//go:build darwin || dragonfly || freebsd || illumos || linux || netbsd || openbsd

package dotlock

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

var errUnsupported error

// openLock is safe even if a symlink or a FIFO has just been put at path.
func openLock(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
}

// touch sets path's times by its file system's clock, not by ours.
func touch(path string) error { return unix.Utimes(path, nil) }

// changeTime returns when path's content, mode or times last changed. Unlike the
// time of modification, no program can set it.
func changeTime(path string) (time.Time, error) {
	var stat unix.Stat_t
	err := unix.Lstat(path, &stat)
	return time.Unix(stat.Ctim.Unix()), err
}
