//go:build !joblock_portable

package guard

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/joblock/joblock/internal/sys"
)

// oldMarks is how many marks a holder keeps on directories that have left its path.
const oldMarks = 8

// Guard is the marks of one taker, and the directories that it has open for
// them. The zero value has none.
type Guard struct {
	names []*nameMark // the most recently used last
	path  pathMark

	yielded *nameMark // what YieldToWriter found in the present try
}

// Prepare opens the directories that Mark will need for the file at path, so that
// a hand-off need not. If it cannot, Mark meets the error again.
func (g *Guard) Prepare(path string, kind sys.Kind) {
	dir, name := filepath.Split(path)
	if m, err := g.find(dir, Offset(name, kind)); err == nil {
		m.remember(name)
		g.trim(1)
	}
	_ = g.path.open()
}

// Mark sets a name mark for each of the names and a path mark for each of the
// paths, as far as g has not yet, and stamps the name marks with since. If
// someone else's mark conflicts, the error is one for which Marked is true, or
// ErrUnverified. After an error g has no more marks than before.
func (g *Guard) Mark(names Names, paths []string, kind sys.Kind, since time.Time) (err error) {
	added := make([]*nameMark, 0, 1)
	defer func() {
		if err != nil {
			for _, m := range added {
				_ = m.clear()
			}
		}
		g.yielded = nil
		g.trim(len(names.Paths))
	}()
	for _, path := range names.Paths {
		m, err := g.findFor(path, names.First, kind)
		if err == nil && !m.set {
			added = append(added, m)
			err = m.put(since)
		}
		if err != nil && !unguardable(err) {
			return err
		}
	}

	var signature Signature
	if len(added) > 0 && added[0].set {
		signature = sign(added[0].dir)
	}
	if err := g.path.put(paths, kind, signature); err != nil && !rootUnguardable(err) {
		return err
	}
	return nil
}

// unguardable reports whether err says that a directory can never be marked.
// Passing failures, such as EMFILE, must fail the lock: going on would let a
// second holder in.
func unguardable(err error) bool {
	return errors.Is(err, os.ErrPermission) || errors.Is(err, errors.ErrUnsupported) || errors.Is(err, unix.EINVAL)
}

// rootUnguardable is unguardable for the root directory, which may also be on a
// network file system that has no locks. That says nothing of the lock's own.
func rootUnguardable(err error) bool {
	return unguardable(err) || errors.Is(err, unix.ENOLCK) || errors.Is(err, unix.ESTALE)
}

// Verify follows ErrUnverified, once the caller has let go of its lock. It returns
// ErrPathMarked if what Mark met is a path mark. If not, the next Mark tells
// true marks from other locks by itself.
func (g *Guard) Verify(paths []string, kind sys.Kind) error {
	for _, path := range paths {
		offset, err := PathOffset(path, kind)
		if err == nil {
			err = g.path.verify(path, offset)
		}
		if err != nil {
			return err
		}
	}
	g.path.verifies = true
	return nil
}

// findFor is find for the file at path, where a stat has just given seen. For a directory
// that g has open already, find needs a further stat to check that it is still the file's.
// That is left out if YieldToWriter has just checked, or if seen is a file that was in
// that directory before and has not been renamed or linked since.
func (g *Guard) findFor(path string, seen sys.Info, kind sys.Kind) (*nameMark, error) {
	dir, name := filepath.Split(path)
	offset := Offset(name, kind)
	if n := len(g.names); n > 0 {
		if m := g.names[n-1]; m.offset == offset && (m == g.yielded && seen.Type != fs.ModeSymlink || m.contains(seen)) {
			return m, nil
		}
	}
	reused := len(g.names) > 0
	m, err := g.find(dir, offset)
	if err == nil && reused && isSettled(seen) {
		m.remember(name)
	}
	return m, err
}

// find returns g's name mark for an offset in the directory that is at dir now,
// and opens that directory if g does not have it open.
func (g *Guard) find(dir string, offset int64) (*nameMark, error) {
	var now sys.Info
	for i, m := range slices.Backward(g.names) {
		if m.offset != offset {
			continue
		}
		err := m.identify()
		if err == nil && now.ID == (sys.ID{}) {
			now, err = sys.Stat(dir)
		}
		if err != nil {
			return nil, err
		}
		if m.id == now.ID {
			g.names = append(slices.Delete(g.names, i, i+1), m)
			return m, nil
		}
	}
	fd, err := openDirectory(dir)
	if err != nil {
		return nil, err
	}
	m := &nameMark{dir: fd, offset: offset}
	g.names = append(g.names, m)
	return m, nil
}

// trim closes the directories that are not among the last few found, except for
// the latest oldMarks that are marked.
func (g *Guard) trim(few int) {
	kept := 0
	for i := len(g.names) - few - 1; i >= 0; i-- {
		if m := g.names[i]; m.set && kept < oldMarks {
			kept++
		} else {
			_, _ = m.clear(), sys.Close(m.dir)
			g.names = slices.Delete(g.names, i, i+1)
		}
	}
}

// HasNameMark reports whether g has a name mark.
func (g *Guard) HasNameMark() bool {
	return slices.ContainsFunc(g.names, func(m *nameMark) bool { return m.set })
}

// HasPathMark reports whether g has a path mark.
func (g *Guard) HasPathMark() bool { return g.path.set }

// Descriptors lists the open directories that have g's marks.
func (g *Guard) Descriptors() (fds []sys.FD) {
	for _, m := range g.names {
		if m.set {
			fds = append(fds, m.dir)
		}
	}
	if g.path.set {
		fds = append(fds, g.path.root)
	}
	return fds
}

// Unmark clears the marks. Closing would not, while a child between fork and exec
// has their descriptors.
func (g *Guard) Unmark() error {
	g.yielded = nil
	err := g.path.clear()
	for _, m := range g.names {
		err = cmp.Or(m.clear(), err)
	}
	return err
}

// Close closes the descriptors and forgets the marks.
func (g *Guard) Close() {
	for _, m := range g.names {
		_ = sys.Close(m.dir)
	}
	g.path.close()
	g.names = nil
}

func openDirectory(dir string) (sys.FD, error) {
	return sys.OpenFlags(dir, unix.O_RDONLY|unix.O_DIRECTORY, 0)
}

func lockBytes(dir sys.FD, start, count int64) error {
	return sys.Range(dir, unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: start, Len: count})
}

// unlockBytes unlocks all of dir, which spares the kernel from preparing to split a lock.
func unlockBytes(dir sys.FD) error {
	return sys.Range(dir, unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK})
}

// otherLock returns one lock that another descriptor has on some of these bytes.
// The kernel names only one, however many there are.
func otherLock(dir sys.FD, start, count int64) (lock unix.Flock_t, found bool, err error) {
	lock = unix.Flock_t{Type: unix.F_WRLCK, Start: start, Len: count}
	err = sys.Range(dir, unix.F_OFD_GETLK, &lock)
	return lock, err == nil && lock.Type != unix.F_UNLCK, err
}
