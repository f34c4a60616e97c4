//go:build !joblock_portable

package stamp

import (
	"io"
	"time"

	"golang.org/x/sys/unix"

	"github.com/joblock/joblock/internal/sys"
)

// The starts of two years, in seconds since 1970.
const (
	year2000 = 946_684_800
	year2020 = 1_577_836_800
)

// Set keeps t as fd's offset. A file system may refuse; the lock holds anyway.
func Set(fd sys.FD, t time.Time) {
	if _, err := unix.Seek(fd, t.UnixMilli(), io.SeekStart); err != nil {
		// Rounded up, so that a holder never seems older than it is.
		_, _ = unix.Seek(fd, t.Unix()+1-year2020, io.SeekStart)
	}
}

// Clear puts fd's offset back at the start.
func Clear(fd sys.FD) { _, _ = unix.Seek(fd, 0, io.SeekStart) }

// Time returns the time that Set left as an offset in a process that started at
// the given time, if the offset can be one.
func Time(offset int64, started time.Time) (time.Time, bool) {
	now := time.Now()
	earliest := int64(year2020)
	if now.Unix() < year2020 {
		earliest = year2000 // where the fake clock of testing/synctest starts
	}
	if offset >= earliest*1000 {
		t := time.UnixMilli(offset)
		return t, t.Before(now.Add(24 * time.Hour))
	}
	// So small an offset may well be a position in a file that another program
	// reads. It counts only within the life of the process.
	t := time.Unix(year2020+offset, 0)
	return t, t.After(started) && t.Before(now.Add(time.Second))
}
