package dotlock

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"time"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/lockpath"
)

// requireStale returns ErrBusy unless a script's lock has gone untouched for
// longer than the TTL.
func (l *locker) requireStale(info fs.FileInfo) error {
	touched := info.ModTime()
	if age := time.Since(touched); l.ttl == 0 || (age >= 0 && age <= l.ttl) {
		return joblock.ErrBusy
	}
	// A file server's clock set the lock's time, and may differ from ours.
	now, err := clockOf(lockpath.Parent(l.path))
	if err != nil {
		return fmt.Errorf("cannot check the lock's age: %w", err)
	}
	if touched.After(now) {
		// Someone gave it a date in the future. The file system knows when.
		if touched, err = changeTime(l.path); err != nil {
			return err
		}
	}
	switch {
	case touched.After(now):
		// The clock was set back. Start the TTL now.
		if err := touch(l.path); err != nil {
			return fmt.Errorf("the lock is dated in the future, and cannot be given today's date: %w", err)
		}
	case now.Sub(touched) > l.ttl:
		return nil
	}
	return joblock.ErrBusy
}

// clockOf returns the time by a directory's file system, as that of a new file.
func clockOf(dir string) (time.Time, error) {
	f, err := createUnnamed(dir)
	if err != nil {
		name := fmt.Sprintf("%s.joblock-%016x", dir, rand.Uint64())
		if f, err = os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode); err != nil {
			return time.Time{}, err
		}
		defer os.Remove(name)
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return time.Time{}, err
	}
	return info.ModTime(), nil
}
