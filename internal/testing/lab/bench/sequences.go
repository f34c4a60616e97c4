//go:build linux

package main

import (
	"io"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"

	"github.com/joblock/joblock/internal/testing/testkit"
)

// omission is a set of calls to leave out of a free acquisition and release.
type omission struct{ stamp, lstat, openDir, guard bool }

// sequence makes the library's system calls for a free lock with nothing around
// them, to show what leaving some out would gain.
func sequence(path string, without omission) func() figures {
	dirPath := filepath.Dir(path)
	open := func(path string, flags int) int { return testkit.Must(unix.Open(path, flags|unix.O_CLOEXEC, 0o644)) }
	record := func(dir, command int, lock unix.Flock_t) {
		testkit.Check(unix.FcntlFlock(uintptr(dir), command, &lock))
	}
	return func() figures {
		testkit.Check(unix.Close(open(path, unix.O_CREAT)))
		kept := open(dirPath, unix.O_DIRECTORY)
		defer unix.Close(kept)
		return timed(func() {
			var stat unix.Stat_t
			fd, dir := open(path, unix.O_NONBLOCK), kept
			testkit.Check(unix.Fstat(fd, &stat))
			testkit.Check(unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB))
			if !without.lstat {
				testkit.Check(unix.Lstat(path, &stat))
			}
			if !without.guard {
				if !without.openDir {
					dir = open(dirPath, unix.O_DIRECTORY)
					defer unix.Close(dir)
				}
				record(dir, unix.F_OFD_SETLK, unix.Flock_t{Type: unix.F_RDLCK, Len: 1})
				record(dir, unix.F_OFD_GETLK, unix.Flock_t{Type: unix.F_WRLCK, Len: 2})
				if !without.stamp {
					testkit.Must(unix.Seek(dir, time.Now().UnixMilli(), io.SeekStart))
				}
				record(dir, unix.F_OFD_SETLK, unix.Flock_t{Type: unix.F_UNLCK})
			}
			testkit.Check(unix.Flock(fd, unix.LOCK_UN))
			testkit.Check(unix.Close(fd))
		})()
	}
}

func sequenceExperiment() experiment {
	path := newPath()
	e := experiment{name: "free lock's calls alone", subjects: map[string]func() figures{gofrs: gofrsTry(path, (*flock.Flock).TryLock, true)}}
	add := func(name string, without omission) {
		e.subjects[name] = sequence(path, without)
		e.rows = append(e.rows, row{perCall, name, gofrs, target{}})
	}
	add("all twelve", omission{})
	add("no stamp", omission{stamp: true})
	add("no lstat", omission{lstat: true})
	add("directory kept open", omission{openDir: true})
	add("those three together", omission{stamp: true, lstat: true, openDir: true})
	add("the six of NoGuard", omission{guard: true})
	return e
}
