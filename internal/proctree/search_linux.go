package proctree

import (
	"cmp"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/joblock/joblock/internal/proc"
	"github.com/joblock/joblock/internal/sys"
)

// search tracks a command through /proc. A process of the command's session is
// part of it if it has one of the command's marks, or is the child of one that is
// part of it. Each covers a way to lose the others: env -i drops the tag, Python's
// subprocess closes the pipe, sudo does both, and a parent can exit.
type search struct {
	marks
	cmd    *exec.Cmd
	exited <-chan struct{}
	began  time.Duration // since boot

	known map[identity]int // what the last search found, and in which session
}

func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // every kernel that Go supports has it
	return time.Duration(now.Nano())
}

// session returns the session that the command's processes are in.
func (s *search) session() int {
	if attr := s.cmd.SysProcAttr; attr != nil && attr.Setsid {
		return s.cmd.Process.Pid
	}
	return session(0)
}

func (s *search) workers() []process {
	ours := s.session()
	return s.find(func(pid int) bool { return session(pid) == ours })
}

func (s *search) all() []process { return s.find(func(int) bool { return true }) }

// table is some processes by their IDs.
type table map[int]proc.Process

// find returns the command's processes among those that are worth a look, oldest
// first.
func (s *search) find(worthALook func(pid int) bool) []process {
	first, firstRuns := s.cmd.Process.Pid, !isClosed(s.exited)
	young, found, hidden, failed := table{}, table{}, table{}, false
	for pid, err := range candidates(first, uptime()-s.began) {
		if failed = failed || err != nil; err != nil || !worthALook(pid) {
			continue
		}
		const tick = time.Second / 100
		p, err := proc.Stat(pid)
		older := p.StartTicks != 0 && p.StartTicks < int64(s.began/tick) // gVisor gives 0 for all
		if err != nil || !p.Alive || older {
			failed = failed || (err != nil && !proc.Gone(err) && session(pid) == s.session())
			continue
		}
		young[pid] = p
		switch marked, err := s.isMarked(pid, p); {
		case marked:
			found[pid] = p
		case os.IsPermission(err):
			hidden[pid] = p
		case err != nil && !proc.Gone(err):
			failed = true
		}
	}
	if firstRuns {
		found[first] = young[first]
	}
	found.addDescendants(young)

	if s.known == nil || !failed {
		s.known = map[identity]int{}
	}
	for pid, p := range found {
		s.known[identity{pid, p.StartTicks}] = p.Session
	}
	processes := s.describe(found)
	switch {
	case failed && s.pipe.inUse(): // a search that fails is not one that found nothing
		return append(processes, process{unseen: true})
	case len(processes) == 0:
		return s.suspects(hidden)
	}
	return processes
}

func (t table) addDescendants(among table) {
	for before := 0; before != len(t); {
		before = len(t)
		for pid, p := range among {
			if _, ok := t[p.Parent]; ok {
				t[pid] = p
			}
		}
	}
}

func (s *search) describe(found table) (processes []process) {
	// A command under sudo may be beyond our signals, and have none of the marks.
	// Killing its ancestors would hide it from the watchdog.
	spared := map[int]bool{}
	for pid, p := range found {
		if unix.Kill(pid, 0) == unix.EPERM {
			for parent := p.Parent; parent != 0 && !spared[parent]; parent = found[parent].Parent {
				spared[parent] = true
			}
		}
	}
	for pid, p := range found {
		_, hasParent := found[p.Parent]
		processes = append(processes, process{
			identity: identity{pid, p.StartTicks},
			handling: handling{session: p.Session, spared: spared[pid]},
			orphan:   pid != s.cmd.Process.Pid && !hasParent,
			deaf:     p.Group != unix.Getpgrp() || p.Ignored&(1<<(unix.SIGINT-1)) != 0,
		})
	}
	slices.SortFunc(processes, func(a, b process) int { return cmp.Or(cmp.Compare(a.started, b.started), a.pid-b.pid) })
	return processes
}

// suspects returns the orphans that cannot be looked into, as sudo cannot, for as
// long as something has the pipe. That is reason enough to wait for them, but not
// to signal them.
func (s *search) suspects(hidden table) (processes []process) {
	for pid, p := range hidden {
		if (p.Parent == 1 || session(p.Parent) != s.session()) && s.pipe.inUse() {
			processes = append(processes, process{identity: identity{pid, p.StartTicks}, handling: handling{session: p.Session, suspect: true}})
		}
	}
	return processes
}

// isMarked reports whether a process was found before, or else is in the command's
// session and has one of its marks.
func (s *search) isMarked(pid int, p proc.Process) (bool, error) {
	if was, known := s.known[identity{pid, p.StartTicks}]; known && was == p.Session {
		return true, nil
	} else if p.Session != s.session() {
		return false, nil
	}
	if s.limit != "" {
		if limits, _ := proc.File(pid, "limits"); strings.Contains(limits, s.limit) {
			return true, nil
		}
	}
	environ, err := environment(pid)
	if tagged := strings.Contains(environ, s.tag+"\x00"); tagged || !s.pipe.inUse() {
		return tagged, err
	}
	// Another child of this process has the pipe too between its fork and its exec,
	// but as close-on-exec.
	found, pipeErr := proc.Descriptors(pid, nil, func(dev, ino uint64) bool { return sys.ID{Dev: dev, Ino: ino} == s.pipe.id })
	return slices.ContainsFunc(found, func(d proc.Descriptor) bool { return d.Inheritable }), cmp.Or(err, pipeErr)
}

// environment returns the environment that a process was started with. In the
// middle of an exec it reads as empty, so that is believed only if it is so twice
// for a process that has its program loaded.
func environment(pid int) (environ string, err error) {
	const tries = 1000
	for try, empty := 0, 0; try < tries && empty < 2; try++ {
		if environ, err = proc.File(pid, "environ"); err != nil || len(environ) > 0 {
			break
		}
		if p, _ := proc.Stat(pid); !p.Alive {
			break
		} else if p.Loaded {
			empty++
		} else {
			empty = 0
			_, _ = unix.Poll(nil, 1) // a millisecond of real time, also under testing/synctest
		}
	}
	return environ, err
}

func (s *search) hearsInterrupt() bool { return inOurGroup(s.cmd) }
