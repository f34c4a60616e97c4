package sys

import (
	"golang.org/x/sys/unix"

	"github.com/joblock/joblock/internal/lockpath"
)

// Revalidate is fscheck.Revalidate, for callers that have yet to move.
func Revalidate(path string) {
	_ = unix.Statx(unix.AT_FDCWD, lockpath.Parent(path), unix.AT_STATX_FORCE_SYNC, unix.STATX_MTIME, new(unix.Statx_t))
}
