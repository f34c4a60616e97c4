//go:build !joblock_portable

package stamp_test

import (
	"io"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/joblock/joblock/internal/stamp"
	"github.com/joblock/joblock/internal/testing/testkit"
)

func TestTimeComesBack(t *testing.T) {
	roundTrip := func(t *testing.T) {
		f := testkit.Must(os.Create(testkit.Path(t)))
		defer f.Close()
		now := time.Now()
		stamp.Set(int(f.Fd()), now)
		offset := testkit.Must(f.Seek(0, io.SeekCurrent))
		assert.Equal(t, now.UnixMilli(), offset, "a stored format")
		got, ok := stamp.Time(offset, now)
		assert.True(t, ok)
		assert.WithinDuration(t, now, got, time.Millisecond)
	}
	roundTrip(t)
	synctest.Test(t, roundTrip)
}

func TestWhichOffsetsAreTimes(t *testing.T) {
	now := time.Now()
	short := func(t time.Time) int64 { return t.Unix() - time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC).Unix() }
	started := now.Add(-time.Hour)
	for offset, want := range map[int64]bool{
		0: false, 4096: false, 1 << 40: false, 1 << 62: false, -1: false,

		short(now):                       true,
		short(now.Add(time.Minute)):      false,
		short(started.Add(-time.Minute)): false,

		started.Add(-time.Minute).UnixMilli(): true, // an inherited lock is older than its holder
	} {
		_, ok := stamp.Time(offset, started)
		assert.Equal(t, want, ok, offset)
	}
}
