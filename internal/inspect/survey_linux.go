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

	"github.com/joblock/joblock/internal/proc"
	"github.com/joblock/joblock/internal/sys"
)

// survey is what has been read of processes' descriptors.
type survey struct {
	*target
	processes map[int]process
}

type process struct {
	denied bool
	signs  map[sign][]int64 // the offset of each descriptor that shows the sign
}

// read adds processes to the survey.
func (s *survey) read(pids []int) {
	const batch = 64 // processes that are worth a goroutine
	pids = slices.DeleteFunc(pids, func(pid int) bool { _, known := s.processes[pid]; return known || pid <= 0 })
	results := make([]process, len(pids))
	workers := min(len(pids)/batch+1, runtime.GOMAXPROCS(0))
	work := func(worker int) {
		for i := worker; i < len(pids); i += workers {
			results[i] = s.readOne(pids[i])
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

func (s *survey) readOne(pid int) (p process) {
	descriptors, err := proc.Descriptors(pid, s.wants)
	p.denied = errors.Is(err, fs.ErrPermission)
	for _, d := range descriptors {
		for _, l := range d.Locks {
			if found, ok := s.signOf(l); ok {
				if p.signs == nil {
					p.signs = map[sign][]int64{}
				}
				p.signs[found] = append(p.signs[found], d.Offset)
			}
		}
	}
	return p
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
		if mark.mark && count > listed[sign{Kind: mark.Kind}] {
			return false
		}
	}
	return true
}

// firstHeir returns the lowest ID of a process that may have inherited the lock
// from a taker, if any may have.
func (s *survey) firstHeir() (from int, possible bool) {
	last := proc.LastPID()
	from = last
	for pid, p := range s.processes {
		for held, offsets := range p.signs {
			// One of ours duplicates its descriptor before it hands it to anyone.
			if held.mark || len(offsets) == len(p.signs[sign{held.Kind, true}]) && len(offsets) == 1 {
				continue
			}
			if possible = true; pid > last { // the IDs have wrapped round
				return 0, true
			}
			from = min(from, pid)
		}
	}
	return from, possible
}

func (s *survey) status(listed map[sign]int, takers map[int][]sys.Kind) (status Status) {
	exclusive := false
	note := func(kind sys.Kind) { status.Held, exclusive = true, exclusive || !kind.Shared }
	for found := range listed {
		note(found.Kind)
	}
	for pid, p := range s.processes {
		var kinds []sys.Kind
		if p.denied {
			kinds = takers[pid] // the table's word must do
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
			if holder, alive := p.holder(pid, kind); alive {
				status.Holders = append(status.Holders, holder)
			}
		}
	}
	status.Shared = status.Held && !exclusive
	slices.SortFunc(status.Holders, func(a, b Holder) int { return cmp.Or(a.Since.Compare(b.Since), a.PID-b.PID) })
	return status
}

func (p process) holder(pid int, kind sys.Kind) (holder Holder, alive bool) {
	stat, err := proc.Stat(pid)
	holder = Holder{PID: pid, Command: cmp.Or(proc.Command(pid), stat.Name), Shared: kind.Shared, Fcntl: kind.Fcntl}
	for _, offset := range slices.Concat(p.signs[sign{kind, true}], p.signs[sign{kind, false}]) {
		if since, ok := sys.Stamped(offset); ok && (holder.Since.IsZero() || since.Before(holder.Since)) {
			holder.Since = since
		}
	}
	if holder.Since.IsZero() {
		holder.Since = stat.Started
	}
	return holder, err == nil && stat.Alive
}
