//go:build !joblock_portable

package guard

import (
	"time"

	"github.com/joblock/joblock/internal/proc"
	"github.com/joblock/joblock/internal/stamp"
	"github.com/joblock/joblock/internal/sys"
)

// A nameMark is one byte of the open directory that a lock file's name is in.
type nameMark struct {
	dir     sys.FD
	id      sys.ID // of dir; zero until it is needed
	offset  int64
	set     bool
	stamped int64    // the millisecond that dir was last stamped with
	file    sys.Info // that had the name in dir when remember looked; may be zero
}

// remember notes which file has m's name, for contains.
func (m *nameMark) remember(name string) {
	if m.file, _ = sys.LstatAt(m.dir, name); !isSettled(m.file) {
		m.file = sys.Info{}
	}
}

// contains reports whether a file is known to be in m's directory and in no other:
// it was there, and has been neither renamed nor linked since.
func (m *nameMark) contains(file sys.Info) bool { return m.file.Changed != 0 && m.file == file }

// isSettled reports whether the next change of a file will show in its Changed. It
// might not within the same tick of the kernel's clock, or where times are in seconds.
func isSettled(file sys.Info) bool {
	const twoTicks = 20 * time.Millisecond
	return file.Changed%int64(time.Second) != 0 && time.Since(time.Unix(0, file.Changed)) > twoTicks
}

func (m *nameMark) identify() error {
	if m.id != (sys.ID{}) {
		return nil
	}
	info, err := sys.Fstat(m.dir)
	m.id = info.ID
	return err
}

// put sets the mark and then looks for one that conflicts with it.
func (m *nameMark) put(since time.Time) error {
	if err := lockBytes(m.dir, m.offset, 1); err != nil {
		return err
	}
	m.set = true
	if marked, err := m.conflicts(); err != nil {
		return err
	} else if marked {
		return ErrNameMarked
	}
	if now := since.UnixMilli(); now != m.stamped { // a Handle can take a lock many times in that
		stamp.Set(m.dir, since)
		m.stamped = now
	}
	return nil
}

// conflicts reports whether someone else has an exclusive mark for m's name, or for
// an exclusive m a shared one.
func (m *nameMark) conflicts() (bool, error) {
	exclusive, count := m.offset&^1, int64(2)
	if KindAt(m.offset).Shared {
		count = 1
	}
	return m.othersMarked(exclusive, count)
}

// othersMarked reports whether someone else has a mark among count bytes of m's
// directory, from first on.
func (m *nameMark) othersMarked(first, count int64) (bool, error) {
	lock, found, err := otherLock(m.dir, first, count)
	if !found || lock.Len == 1 {
		return found, err
	}

	// A wider lock is not a mark, but it may hide one: look in the kernel's table.
	dir, err := proc.InodeOf(m.dir)
	if err != nil {
		return false, err
	}
	hasMark := func(table []proc.Lock) bool {
		ownIsListed := m.set
		for _, l := range table {
			switch {
			case l.Inode != dir || l.Start != l.End || l.Start < first || l.Start >= first+count:
			case ownIsListed && l.Start == m.offset:
				ownIsListed = false
			default:
				return true
			}
		}
		return false
	}
	table, whole, err := proc.Locks(hasMark)
	return err == nil && (hasMark(table) || !whole), err // a needless skip is better than an overlap
}

func (m *nameMark) clear() error {
	if !m.set {
		return nil
	}
	m.set = false
	return unlockBytes(m.dir)
}
