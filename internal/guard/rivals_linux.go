//go:build !joblock_portable

package guard

import (
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/joblock/joblock/internal/lockpath"
	"github.com/joblock/joblock/internal/proc"
	"github.com/joblock/joblock/internal/sys"
)

const (
	// glances is how often a taker looks only at the process that signed a path
	// mark. A mark that it does not find there has mostly just been cleared.
	glances = 3
	// searches is how often it then looks at every process. One search can miss a
	// descriptor that is passing from a parent to its child.
	searches = 3
)

// checkRivals returns ErrPathMarked if a path mark conflicts with m's, which is
// at offset.
//
// Anyone can lock bytes of the root directory. So that no user gains power over
// another's locks, a mark counts only if a process of our own user has it.
func (m *pathMark) checkRivals(path string, offset int64, kind sys.Kind) error {
	first, exclusive := offset&^1, offset|1
	if kind.Shared {
		first = exclusive
	}
	for look := range glances + searches {
		lock, found, err := otherLock(m.root, first, exclusive-first+1)
		if !found || lockpath.PerProcess(path) {
			return err
		}
		root, err := sys.Fstat(m.root)
		if err != nil {
			return err
		}
		s := search{root: root.ID, ownFD: m.root, first: first, last: exclusive}
		pids := []int{signatureOf(lock.Len).PID}
		if look >= glances {
			if pids, err = proc.PIDs(0); err != nil && !proc.Gone(err) {
				return err
			}
		}
		if err := s.among(pids); err != nil {
			return err
		}
	}
	return nil
}

// A search looks for a path mark at one of two offsets.
type search struct {
	root        sys.ID
	ownFD       sys.FD // has the searcher's own mark
	first, last int64
}

// among returns ErrPathMarked if one of these processes is our user's and has the lock.
func (s search) among(pids []int) error {
	for _, pid := range pids {
		has, err := s.in(pid)
		if has {
			has, err = OwnUser(pid)
		}
		if has {
			return ErrPathMarked
		} else if err != nil && !proc.Gone(err) && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return nil
}

func (s search) in(pid int) (bool, error) {
	descriptors, err := proc.Descriptors(pid, nil, func(dev, ino uint64) bool { return s.root == sys.ID{Dev: dev, Ino: ino} })
	if errors.Is(err, fs.ErrPermission) {
		// A program with file capabilities, or one that has changed its user, hides
		// its descriptors even from that user. Another copy of this very program is
		// taken at its word: a needless skip is better than an overlap.
		return sameProgram(pid)
	}
	return slices.ContainsFunc(descriptors, func(d proc.Descriptor) bool {
		return (pid != ownPID || d.FD != s.ownFD) &&
			slices.ContainsFunc(d.Locks, func(l proc.Lock) bool { return IsPathMark(l, s.first) || IsPathMark(l, s.last) })
	}), err
}

func sameProgram(pid int) (bool, error) {
	ours, err := proc.Stat(ownPID)
	if err != nil || pid == ownPID {
		return false, err
	}
	theirs, err := proc.Stat(pid)
	return err == nil && theirs.Alive && theirs.Name == ours.Name, err
}

// OwnUser reports whether a process's path marks bind this process. Its real user
// must match too, or anyone could hand a forged mark to a setuid program.
func OwnUser(pid int) (bool, error) {
	realUser, effectiveUser, err := proc.Users(pid)
	return err == nil && effectiveUser == os.Geteuid() && (realUser == effectiveUser || realUser == os.Getuid()), err
}

// PathHeld reports whether an exclusive taker of path would meet a path mark.
func PathHeld(path string, kind sys.Kind) (bool, error) {
	kind.Shared = false
	offset, err := PathOffset(path, kind)
	var m pathMark
	if err == nil {
		err = m.open()
	}
	if err == nil {
		defer m.close()
		err = m.checkRivals(path, offset, kind)
	}
	if err == ErrPathMarked || unguardable(err) {
		return err == ErrPathMarked, nil
	}
	return false, err
}
