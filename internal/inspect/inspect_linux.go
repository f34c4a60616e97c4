//go:build !joblock_portable

package inspect

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/joblock/joblock/internal/guard"
	"github.com/joblock/joblock/internal/proc"
	"github.com/joblock/joblock/internal/sys"
)

// Path describes the lock on a path. An error means "cannot tell".
//
// The kernel's table of locks says quickly whether the lock is held, but names
// only the process that took it, which may be dead. The processes' descriptors
// say who has it now, but are slow to read. So it starts from the table, and
// reads every process only if the takers do not explain all that is there.
func Path(path string) (Status, error) {
	t, err := locate(path)
	if err != nil {
		return Status{}, err
	}
	table, whole, err := proc.Locks(func(table []proc.Lock) bool {
		return slices.ContainsFunc(table, func(l proc.Lock) bool { _, ok := t.signOf(l); return ok })
	})
	if errors.Is(err, fs.ErrNotExist) {
		return Status{}, errors.New("there is no /proc/locks here, as under systemd's ProcSubset=pid or in gVisor")
	} else if err != nil {
		return Status{}, err
	}
	listed := map[sign]int{}
	takers := map[int][]sys.Kind{}
	for _, l := range table {
		if s, ok := t.signOf(l); ok {
			listed[s]++
			if s.site == fileLock {
				pid := t.takerOf(l, s.Kind)
				takers[pid] = append(takers[pid], s.Kind)
			}
		}
	}

	seesAll := proc.SeesAllProcesses()
	found := survey{target: t, processes: map[int]process{}}
	found.read(slices.Collect(maps.Keys(takers)), nil)
	if !seesAll || !whole || !found.explains(listed, takers) {
		pids, err := proc.PIDs()
		if err != nil {
			return Status{}, err
		}
		found.read(pids, nil)
	}

	status, doubtful := found.trustedStatus(listed, takers)
	if !status.Held {
		if status, err = t.hiddenHolder(listed); err != nil {
			return Status{}, err
		}
	}
	switch {
	case status.Held || t.file == nil:
	case t.onNFS():
		status.Held, status.Shared, err = t.askServer()
	case t.shared():
		err = fmt.Errorf("on %s another machine may hold it", t.mount.Type)
	case !seesAll:
		err = errors.New("no holder is in this PID namespace, but one may be outside it; inspect from the host")
	case doubtful:
		err = fmt.Errorf("a file with its inode number is locked, but on this %s file system such numbers repeat; inspect as root", t.mount.Type)
	case !whole && found.denied():
		err = errors.New("the kernel's table of locks kept changing; try again")
	}
	if err != nil {
		return Status{}, err
	}
	status.Removed = status.Removed || (status.Held && t.file == nil)
	return status, nil
}

// takerOf returns the process that took a lock on the file. The kernel does not
// name one for an OFD lock, but an exclusive holder of ours signs its path mark.
func (t *target) takerOf(l proc.Lock, kind sys.Kind) (pid int) {
	if l.PID < 0 && !kind.Shared {
		if holder, found := signedHolder(t.path, kind); found {
			return holder.PID
		}
	}
	return l.PID
}

// hiddenHolder decides, as a taker would, about a listed path mark that no
// process showed among its descriptors.
func (t *target) hiddenHolder(listed map[sign]int) (Status, error) {
	for found := range listed {
		for _, path := range t.spellings {
			if held, err := guard.PathHeld(path, found.Kind); held || err != nil {
				return Status{Held: true, Shared: found.Shared, Removed: true}, err
			}
		}
	}
	return Status{}, nil
}

// Awaited reports for each open file whether a process is asleep waiting for its
// lock. If it cannot tell just now, it reports that one may be.
func Awaited(files []sys.File) []bool {
	requests, whole, err := proc.Requests()
	awaited := make([]bool, len(files))
	if proc.Gone(err) {
		return awaited // this system never says
	}
	for i, f := range files {
		inode, err := proc.InodeOf(f.FD)
		awaited[i] = !whole || err != nil || slices.ContainsFunc(requests, func(l proc.Lock) bool { return l.Inode == inode })
	}
	return awaited
}
