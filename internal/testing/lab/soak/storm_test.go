//go:build linux

package soak

import (
	"context"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/joblock/joblock/internal/testing/testkit"
)

// A site is a directory that is laid out as a deploy leaves it: the lock is some
// way below a symlink to one of two releases.
type site string

func (s site) lock() string    { return string(s) + "/current/var/run/job.lock" }
func (s site) witness() string { return string(s) + "/witness" }

func (s site) prepare() {
	testkit.Check(os.MkdirAll(string(s)+"/0/var/run", 0o755))
	testkit.Check(os.Mkdir(string(s)+"/1", 0o755))
	testkit.Check(os.Symlink("0", string(s)+"/current"))
}

// strikes counts a storm's faults.
type strikes struct{ files, directories, symlinks int }

// storm removes, renames and replaces the lock file, the files beside it and the
// directories above it, and repoints the symlink, in gusts, until ctx ends.
func (s site) storm(ctx context.Context, random *rand.Rand) (struck strikes) {
	count := func(n *int, err error) {
		if err == nil {
			*n++
		}
	}
	files := []string{"", "", "", ".place-1", ".place-3", ".waiter-1"}
	run := filepath.Dir(s.lock())
	for ctx.Err() == nil {
		for range 1 + random.IntN(8) {
			switch random.IntN(8) {
			case 0:
				count(&struck.directories, disturbDirectory([]string{run, filepath.Dir(run)}[random.IntN(2)], random))
			case 1:
				next := string(s) + "/next"
				testkit.Check(os.Symlink(strconv.Itoa(random.IntN(2)), next))
				count(&struck.symlinks, os.Rename(next, string(s)+"/current"))
			default:
				count(&struck.files, disturbFile(s.lock()+files[random.IntN(len(files))], random))
			}
		}
		pause := unix.NsecToTimespec(random.Int64N(int64(40 * time.Millisecond)))
		_ = unix.Nanosleep(&pause, nil) // a signal only shortens it
	}
	return struck
}

func disturbFile(path string, random *rand.Rand) error {
	switch random.IntN(4) {
	case 0:
		return os.Remove(path)
	case 1:
		return os.Rename(path, path+".old")
	case 2:
		return os.Rename(path+".old", path)
	}
	if err := os.WriteFile(path+".new", nil, 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func disturbDirectory(dir string, random *rand.Rand) error {
	if random.IntN(2) == 0 {
		return os.RemoveAll(dir)
	}
	_ = os.RemoveAll(dir + ".old") // or else the rename fails
	return os.Rename(dir, dir+".old")
}
