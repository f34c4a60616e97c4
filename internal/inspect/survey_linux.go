//go:build !joblock_portable

package inspect

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"runtime"
	"slices"
	"sync"

	"github.com/joblock/joblock/internal/guard"
	"github.com/joblock/joblock/internal/proc"
	"github.com/joblock/joblock/internal/stamp"
	"github.com/joblock/joblock/internal/sys"
)

// survey is what has been read of processes' descriptors.
type survey struct {
	*target
	processes map[int]process
}

type process struct {
	denied bool
	signs  map[sign][]proc.Descriptor // for each sign, the descriptors that have that lock
}

// read adds processes to the survey. It looks among some descriptors, or all.
func (s *survey) read(pids, among []int) {
	const batch = 64 // processes that are worth a goroutine
	pids = slices.DeleteFunc(pids, func(pid int) bool { _, known := s.processes[pid]; return known || pid <= 0 })
	results := make([]process, len(pids))
	workers := min(len(pids)/batch+1, runtime.GOMAXPROCS(0))
	work := func(worker int) {
		for i := worker; i < len(pids); i += workers {
			results[i] = s.readOne(pids[i], among)
		}
	}
	var group sync.WaitGroup
	for worker := 1; worker < workers; worker++ {
		group.Go(func() { work(worker) })
	}
	work(0)
	group.Wait()
	for i, pid := range pids {
		s.processes[pid] = results[i]
	}
}

func (s *survey) readOne(pid int, among []int) (p process) {
	descriptors, err := proc.Descriptors(pid, among, s.wants)
	p.denied = errors.Is(err, fs.ErrPermission)
	for _, d := range descriptors {
		for _, l := range d.Locks {
			if found, ok := s.signOf(l); ok && (found.site != pathMark || ownUser(pid)) {
				if p.signs == nil {
					p.signs = map[sign][]proc.Descriptor{}
				}
				p.signs[found] = append(p.signs[found], d)
			}
		}
	}
	// A holder whose directory has left the path still has the time stamp there.
	for found := range p.signs {
		if name := (sign{found.Kind, nameMark}); found.site == pathMark && p.signs[name] == nil && p.signs[sign{Kind: found.Kind}] == nil {
			all, _ := proc.Descriptors(pid, nil, anyFile)
			p.signs[name] = slices.DeleteFunc(all, func(d proc.Descriptor) bool { return !marksName(d, s.path, found.Kind) })
		}
	}
	return p
}

func ownUser(pid int) bool {
	own, _ := guard.OwnUser(pid)
	return own
}

func (s *survey) denied() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s.processes)), func(p process) bool { return p.denied })
}

// explains reports whether every taker still holds the lock, and no mark is
// left over that would belong to the holder of a removed file.
func (s *survey) explains(listed map[sign]int, takers map[int][]sys.Kind) bool {
	for pid, kinds := range takers {
		p := s.processes[pid]
		if !p.denied && slices.ContainsFunc(kinds, func(k sys.Kind) bool { return p.signs[sign{Kind: k}] == nil }) {
			return false
		}
	}
	for mark, count := range listed {
		if mark.site != fileLock && count > listed[sign{Kind: mark.Kind}] {
			return false
		}
	}
	return true
}

func (s *survey) status(listed map[sign]int, takers map[int][]sys.Kind) (status Status) {
	exclusive := false
	note := func(kind sys.Kind) { status.Held, exclusive = true, exclusive || !kind.Shared }
	for found := range listed {
		if found.site != pathMark { // which counts only in a process of our user
			note(found.Kind)
		}
	}
	for pid, p := range s.processes {
		var kinds []sys.Kind
		if p.denied {
			kinds = takers[pid] // its descriptors cannot be read, so go by the kernel's table
		}
		for found := range p.signs {
			kinds = append(kinds, found.Kind)
			status.Removed = status.Removed || p.signs[sign{Kind: found.Kind}] == nil
		}
		for i, kind := range kinds {
			if slices.Contains(kinds[:i], kind) {
				continue
			}
			note(kind)
			if holder, alive := describe(pid, kind, p.signs[sign{kind, nameMark}], p.signs[sign{kind, fileLock}]); alive {
				status.Holders = append(status.Holders, holder)
			}
		}
	}
	status.Shared = status.Held && !exclusive
	slices.SortFunc(status.Holders, func(a, b Holder) int { return cmp.Or(a.Since.Compare(b.Since), a.PID-b.PID) })
	return status
}

// describe returns the holder that has a lock through these descriptors of its
// name marks and of the file.
func describe(pid int, kind sys.Kind, marks, files []proc.Descriptor) (holder Holder, alive bool) {
	stat, err := proc.Stat(pid)
	holder = Holder{PID: pid, Name: stat.Name, Command: cmp.Or(proc.Command(pid), stat.Name), Shared: kind.Shared, Fcntl: kind.Fcntl}
	for _, d := range slices.Concat(marks, files) {
		if since, ok := stamp.Time(d.Offset, stat.Started); ok && (holder.Since.IsZero() || since.Before(holder.Since)) {
			holder.Since = since
		}
	}
	// A holder of ours may be a worker that is much older than its lock.
	if holder.Since.IsZero() && len(marks) == 0 {
		holder.Since = stat.Started
	}
	return holder, err == nil && stat.Alive
}
