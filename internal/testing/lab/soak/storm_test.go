//go:build linux

package soak

import (
	"context"
	"math/rand/v2"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// storm removes, renames and replaces the lock file, in gusts, until ctx ends.
// It returns how often it struck.
func storm(ctx context.Context, path string, random *rand.Rand) (strikes int) {
	for ctx.Err() == nil {
		for range 1 + random.IntN(8) {
			var err error
			switch random.IntN(4) {
			case 0:
				err = os.Remove(path)
			case 1:
				err = os.Rename(path, path+".old")
			case 2:
				err = os.Rename(path+".old", path)
			case 3:
				if err = os.WriteFile(path+".new", nil, 0o644); err == nil {
					err = os.Rename(path+".new", path)
				}
			}
			if err == nil {
				strikes++
			}
		}
		pause := unix.NsecToTimespec(random.Int64N(int64(20 * time.Millisecond)))
		_ = unix.Nanosleep(&pause, nil) // a signal only shortens it
	}
	return strikes
}
