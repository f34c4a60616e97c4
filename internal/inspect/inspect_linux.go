//go:build !joblock_portable

package inspect

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/joblock/joblock/internal/proc"
	"github.com/joblock/joblock/internal/sys"
)

// Path describes the lock on an absolute path. An error means "cannot tell".
//
// The kernel's table of locks says quickly whether the lock is held, but names
// only the process that took it, which may be dead. The processes' descriptors
// say who has it now, but are slow to read. So it starts from the table, and
// reads every process only if the takers do not explain all that is there.
func Path(path string, depth Depth) (Status, error) {
	t, err := locate(path)
	if err != nil {
		return Status{}, err
	}
	table, steady, err := proc.Locks()
	if err != nil {
		return Status{}, err
	}
	listed := map[sign]int{}
	takers := map[int][]sys.Kind{}
	for _, l := range table {
		if s, ok := t.signOf(l); ok {
			listed[s]++
			if !s.mark {
				takers[l.PID] = append(takers[l.PID], s.Kind)
			}
		}
	}

	seesAll := proc.SeesAllProcesses()
	found := survey{target: t, processes: map[int]process{}}
	found.read(slices.Collect(maps.Keys(takers)), nil)
	from, among, more := 0, []int(nil), true
	if seesAll && steady && found.explains(listed, takers) {
		if more = depth == Heirs; more {
			from, among, more = found.heirs()
		}
	}
	if more {
		pids, err := proc.PIDs(from)
		if err != nil {
			return Status{}, err
		}
		found.read(pids, among)
	}

	status := found.status(listed, takers)
	switch {
	case status.Held || t.file == nil:
	case t.onNFS():
		status.Held, status.Shared, err = t.askServer()
	case t.shared():
		err = fmt.Errorf("on %s another machine may hold it", t.mount.Type)
	case !seesAll:
		err = errors.New("no holder is in this PID namespace, but one may be outside it; inspect from the host")
	case !steady && found.denied():
		err = errors.New("the kernel's table of locks kept changing; try again, or inspect as root")
	}
	if err != nil {
		return Status{}, err
	}
	status.Removed = status.Removed || (status.Held && t.file == nil)
	return status, nil
}

// given lists the descriptors that this process was started with.
var given = sync.OnceValue(func() []int {
	fds, _ := proc.FDs(os.Getpid())
	return slices.DeleteFunc(fds, func(fd int) bool { return !sys.Inheritable(fd) })
})

// Inherited reports whether this process was started with a descriptor whose
// lock on path keeps it from ever taking one of the given kind.
func Inherited(path string, kind sys.Kind) bool {
	t, err := locate(path)
	if err != nil {
		return false
	}
	descriptors, _ := proc.Descriptors(os.Getpid(), given(), t.wants)
	for _, d := range descriptors {
		for _, l := range d.Locks {
			if s, ok := t.signOf(l); ok && s.Fcntl == kind.Fcntl && (!s.Shared || !kind.Shared) && d.Inheritable {
				return true
			}
		}
	}
	return false
}
