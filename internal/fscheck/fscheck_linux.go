//go:build !joblock_portable

package fscheck

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/joblock/joblock/internal/lockpath"
	"github.com/joblock/joblock/internal/proc"
	"github.com/joblock/joblock/internal/sys"
)

// Vet refuses a file whose lock would exclude nobody on other NFS clients, and
// sets f.Remote.
func Vet(f *sys.File, kind sys.Kind) error {
	if unix.Major(f.Dev) != 0 { // a block device
		return nil
	}
	stat, err := sys.Fstatfs(f.FD)
	if err != nil {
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
	chain, _ := lockpath.Chain(path)
	for _, step := range chain {
		_ = unix.Statx(unix.AT_FDCWD, lockpath.Parent(step), unix.AT_STATX_FORCE_SYNC, unix.STATX_MTIME, new(unix.Statx_t))
	}
}

// MayHideLocks reports whether f can have a lock that a taker here does not
// meet. FUSE and 9p, which is also what gVisor calls the host's directories,
// often keep locks within one mount or sandbox, and do not say when they do.
func MayHideLocks(f *os.File) bool {
	stat, err := sys.Fstatfs(int(f.Fd()))
	return err != nil || stat.Type == unix.FUSE_SUPER_MAGIC || stat.Type == unix.V9FS_MAGIC
}
