// Package fscheck knows what file systems do to locks: where a lock would
// exclude nobody, where it must be taken in a special way, where a server can
// drop it, and where a cache hides that a file was replaced.
package fscheck

import (
	"errors"
	"io/fs"
	"syscall"

	"github.com/joblock/joblock/internal/sys"
)

// IsGone reports whether err says that a file was removed. On NFS and SMB, one
// that another client removed or replaced is "stale".
func IsGone(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESTALE) }

// StatAfresh is sys.Stat past the caches of a network file system's client.
func StatAfresh(path string) (sys.Info, error) {
	Revalidate(path)
	return sys.StatByOpening(path)
}
