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

	"github.com/joblock/joblock/internal/proc"
	"github.com/joblock/joblock/internal/stamp"
	"github.com/joblock/joblock/internal/sys"
)

// Guard is the marks of one taker, and the directories that it has open for
// them. The zero value has none.
type Guard struct {
	marks []*mark
}

// A mark is one byte of an open directory.
type mark struct {
	dir    sys.FD
	id     sys.ID // of dir; zero until it is needed
	offset int64
	set    bool
}

// Prepare opens path's directory ahead of Mark. If it cannot, Mark meets the
// error again.
func (g *Guard) Prepare(path string, kind sys.Kind) {
	if m, err := g.find(path, kind); err == nil {
		_ = m.identify()
	}
}

// Mark marks each of the names in its directory, as far as g has not yet, and
// stamps the new marks with since. If someone else's mark conflicts it returns
// ErrMarked. After an error g has no more marks than before.
func (g *Guard) Mark(names []string, kind sys.Kind, since time.Time) error {
	var added []*mark
	for _, name := range names {
		m, err := g.find(name, kind)
		if err == nil && !m.set {
			added = append(added, m)
			err = m.place(since)
		}
		if err != nil && !unguardable(err) {
			for _, m := range added {
				_ = m.clear()
			}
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

// find returns g's mark for path in the directory that the path leads to now,
// and opens that directory if g does not have it open.
func (g *Guard) find(path string, kind sys.Kind) (*mark, error) {
	dir, name := filepath.Split(path)
	offset := Offset(name, kind)
	var now sys.Info
	for _, m := range slices.Backward(g.marks) {
		if m.offset != offset {
			continue
		}
		err := m.identify()
		if err == nil && now.Type == 0 {
			now, err = sys.Stat(dir)
		}
		if err != nil || m.id == now.ID {
			return m, err
		}
	}
	fd, err := sys.OpenFlags(dir, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	m := &mark{dir: fd, offset: offset}
	g.marks = append(g.marks, m)
	return m, nil
}

func (m *mark) identify() error {
	if m.id != (sys.ID{}) {
		return nil
	}
	info, err := sys.Fstat(m.dir)
	m.id = info.ID
	return err
}

// place sets the mark and then looks for a rival's.
func (m *mark) place(since time.Time) error {
	if err := sys.Range(m.dir, unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: m.offset, Len: 1}); err != nil {
		return err
	}
	m.set = true
	if err := m.probe(); err != nil {
		return err
	}
	stamp.Set(m.dir, since)
	return nil
}

func (m *mark) clear() error {
	if !m.set {
		return nil
	}
	m.set = false
	// The whole range: that spares the kernel from preparing to split a lock.
	return sys.Range(m.dir, unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK})
}

// probe looks for a mark that conflicts with m: an exclusive one, or for an
// exclusive m a shared one too.
func (m *mark) probe() error {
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
func (g *Guard) Active() bool {
	return slices.ContainsFunc(g.marks, func(m *mark) bool { return m.set })
}

// FDs returns the descriptors that carry the marks.
func (g *Guard) FDs() (fds []sys.FD) {
	for _, m := range g.marks {
		if m.set {
			fds = append(fds, m.dir)
		}
	}
	return fds
}

// Unmark clears the marks, also for processes that share their descriptors.
func (g *Guard) Unmark() (err error) {
	for _, m := range g.marks {
		err = cmp.Or(m.clear(), err)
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
