//go:build !joblock_portable

package guard

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/joblock/joblock/internal/lockpath"
	"github.com/joblock/joblock/internal/proc"
	"github.com/joblock/joblock/internal/stamp"
	"github.com/joblock/joblock/internal/sys"
)

// Guard is the marks of one holder. The zero value has none.
type Guard struct {
	marks    []mark
	prepared []sys.FD // the directory that Prepare opened, if any
}

type mark struct {
	dir    sys.FD
	offset int64
}

// Prepare opens path's directory for the next Mark, at a number above the given
// one. If it cannot, Mark meets the error again.
func (g *Guard) Prepare(path string, above sys.FD) {
	if fd, err := openDir(lockpath.Parent(path)); err == nil {
		g.prepared = append(g.prepared, raise(fd, above))
		g.marks = slices.Grow(g.marks, 1)
	}
}

// Unprepare closes what Prepare opened, unless Mark has used it.
func (g *Guard) Unprepare() {
	for _, fd := range g.prepared {
		_ = sys.Close(fd)
	}
	g.prepared = nil
}

func openDir(dir string) (sys.FD, error) {
	return sys.OpenFlags(dir, unix.O_RDONLY|unix.O_DIRECTORY, 0)
}

// Mark marks the name of path, and if it may be a symlink the names that it
// leads to, as far as g has not yet. It stamps the marks with since. If someone
// else's mark conflicts it returns ErrMarked. After an error g is as it was.
func (g *Guard) Mark(path string, symlink bool, kind sys.Kind, since time.Time) (err error) {
	chain := []string{path}
	if symlink {
		if chain, err = lockpath.Chain(path); err != nil {
			return err
		}
	}
	before := len(g.marks)
	for _, step := range chain {
		dir, name := filepath.Split(step)
		if err := g.add(dir, Offset(name, kind), since); err != nil && !unguardable(err) {
			added := Guard{marks: g.marks[before:]}
			_ = added.Unmark()
			added.Close()
			g.marks = g.marks[:before]
			return err
		}
	}
	return nil
}

// unguardable reports whether err says that a directory can never be marked.
// Passing failures, such as EMFILE, must fail the lock: going on would let a
// second holder in.
func unguardable(err error) bool {
	return errors.Is(err, os.ErrPermission) || errors.Is(err, errors.ErrUnsupported) || errors.Is(err, unix.EINVAL)
}

func (g *Guard) add(dir string, offset int64, since time.Time) error {
	has, err := g.has(dir, offset)
	if has || err != nil {
		return err
	}
	m := mark{offset: offset}
	if len(g.prepared) > 0 {
		m.dir, g.prepared = g.prepared[0], nil
	} else if m.dir, err = openDir(dir); err != nil {
		return err
	}
	if err := sys.Range(m.dir, unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: offset, Len: 1}); err != nil {
		_ = sys.Close(m.dir)
		return err
	}
	g.marks = append(g.marks, m)
	if err := m.probe(); err != nil {
		return err
	}
	stamp.Set(m.dir, since)
	return nil
}

// has reports whether g has marked offset in the directory that is now at dir.
func (g *Guard) has(dir string, offset int64) (bool, error) {
	for _, m := range slices.Backward(g.marks) {
		if m.offset != offset {
			continue
		}
		now, err := sys.Stat(dir)
		if err != nil {
			return false, err
		}
		if marked, err := sys.Fstat(m.dir); err != nil || marked.ID == now.ID {
			return err == nil, err
		}
	}
	return false, nil
}

// probe looks for a mark that conflicts with m: an exclusive one, or for an
// exclusive m a shared one too.
func (m mark) probe() error {
	first, count := m.offset&^1, 2-m.offset&1
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: first, Len: count}
	switch err := sys.Range(m.dir, unix.F_OFD_GETLK, &lock); {
	case err != nil || lock.Type == unix.F_UNLCK:
		return err
	case lock.Len == 1:
		return ErrMarked
	}

	// A wider lock is not a mark. But the kernel names only one conflict, so it
	// may hide one: look in the kernel's table.
	dir, err := proc.InodeOf(m.dir)
	if err != nil {
		return err
	}
	table, _, err := proc.Locks()
	own := m.offset < first+count
	for _, l := range table {
		if l.Inode != dir || l.Start != l.End || l.Start < first || l.Start >= first+count {
			continue
		}
		if !own || l.Start != m.offset {
			return ErrMarked
		}
		own = false
	}
	return err
}

// Active reports whether g has a mark.
func (g *Guard) Active() bool { return len(g.marks) > 0 }

// FDs returns the descriptors that carry the marks.
func (g *Guard) FDs() []sys.FD {
	fds := make([]sys.FD, len(g.marks))
	for i, m := range g.marks {
		fds[i] = m.dir
	}
	return fds
}

// Above renumbers the marks' descriptors to lie above fd. A dying process lets
// go of its files from the highest number down, and a mark that outlasted its
// lock would turn the next taker away. That taker tries again, so a failure
// here costs no more than a moment.
func (g *Guard) Above(fd sys.FD) {
	for i, m := range g.marks {
		g.marks[i].dir = raise(m.dir, fd)
	}
}

func raise(fd, above sys.FD) sys.FD {
	if fd < above {
		if higher, err := sys.Dup(fd, above); err == nil {
			_ = sys.Close(fd)
			return higher
		}
	}
	return fd
}

// Unmark clears the marks, also for processes that share their descriptors.
func (g *Guard) Unmark() (err error) {
	for _, m := range g.marks {
		// The whole range: that spares the kernel from preparing to split a lock.
		err = cmp.Or(sys.Range(m.dir, unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK}), err)
	}
	return err
}

// Close closes the descriptors and forgets the marks.
func (g *Guard) Close() {
	for _, m := range g.marks {
		_ = sys.Close(m.dir)
	}
	g.marks = nil
}
