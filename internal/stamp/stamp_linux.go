//go:build !joblock_portable

package stamp

import (
	"io"
	"time"

	"golang.org/x/sys/unix"

	"github.com/joblock/joblock/internal/sys"
)

// Set keeps t as fd's offset. A file system may refuse; the lock holds anyway.
func Set(fd sys.FD, t time.Time) { _, _ = unix.Seek(fd, t.UnixMilli(), io.SeekStart) }

// Clear puts fd's offset back at the start.
func Clear(fd sys.FD) { _, _ = unix.Seek(fd, 0, io.SeekStart) }

// Time returns the time that Set left as an offset, if it can be one.
func Time(offset int64) (time.Time, bool) {
	const year2020 = 1_577_836_800_000
	return time.UnixMilli(offset), offset > year2020 && offset < time.Now().Add(24*time.Hour).UnixMilli()
}
