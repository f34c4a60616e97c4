//go:build unix

package ledger

import (
	"io/fs"
	"os"
	"syscall"
)

const plainFileOnly = syscall.O_NOFOLLOW | syscall.O_NONBLOCK

// giveToOwner gives a file that root has made to the owner of its directory, so
// that one run under sudo does not lock that user out of the job.
func giveToOwner(f *os.File, directory fs.FileInfo) {
	if owner, ok := directory.Sys().(*syscall.Stat_t); ok && os.Geteuid() == 0 {
		_ = f.Chown(int(owner.Uid), int(owner.Gid)) // not every file system has owners
	}
}
