package proctree

import (
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/joblock/joblock/internal/proc"
)

// search tracks a command through /proc. A process of the command's session is
// part of it if it has the command's tag in its environment, has the marker pipe,
// or is the child of one that is part of it. Each of the three covers a way to lose
// the others: env -i drops the tag, Python's subprocess closes the pipe, sudo does
// both, and a parent can exit.
type search struct {
	cmd     *exec.Cmd
	tag     []byte
	pipe    *markerPipe
	exited  <-chan struct{}
	began   time.Duration // since boot
	session int

	known map[identity]int // what the last search found, and in which session
}

func newSearch(cmd *exec.Cmd, tag string, exited <-chan struct{}) (tracker, error) {
	pipe, err := newMarkerPipe(cmd)
	if err != nil {
		return nil, err
	}
	return &search{cmd: cmd, tag: []byte(tag + "\x00"), pipe: pipe, exited: exited, began: uptime(), session: session(0)}, nil
}

func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // every kernel that Go supports has it
	return time.Duration(now.Nano())
}

func (s *search) marker() marker { return s.pipe.marker }

func (s *search) started() int {
	s.pipe.started()
	if attr := s.cmd.SysProcAttr; attr != nil && attr.Setsid {
		s.session = s.cmd.Process.Pid
	}
	return s.cmd.Process.Pid
}

func (s *search) workers() []process {
	return s.find(func(pid int) bool { return session(pid) == s.session })
}

func (s *search) all() []process { return s.find(func(int) bool { return true }) }

// table is some processes by their IDs.
type table map[int]proc.Process

// find returns the command's processes among those that are worth a look, oldest
// first.
func (s *search) find(worthALook func(pid int) bool) []process {
	first, firstRuns := s.cmd.Process.Pid, !isClosed(s.exited)
	young, found, hidden := table{}, table{}, table{}
	for pid := range candidates(first, uptime()-s.began) {
		if !worthALook(pid) {
			continue
		}
		const tick = time.Second / 100
		p, err := proc.Stat(pid)
		older := p.StartTicks != 0 && p.StartTicks < int64(s.began/tick) // gVisor gives 0 for all
		if err != nil || !p.Alive || older {
			continue
		}
		young[pid] = p
		if marked, err := s.isMarked(pid, p); marked {
			found[pid] = p
		} else if os.IsPermission(err) {
			hidden[pid] = p
		}
	}
	if firstRuns {
		found[first] = young[first]
	}
	found.addDescendants(young)

	s.known = map[identity]int{}
	for pid, p := range found {
		s.known[identity{pid, p.StartTicks}] = p.Session
	}
	if len(found) == 0 {
		return s.suspects(hidden)
	}
	return s.describe(found)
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
	// sudo holds the lock for a command that has closed its descriptors. If that
	// command is beyond our signals, killing sudo would let the next run in beside it.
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
		if (p.Parent == 1 || session(p.Parent) != s.session) && s.pipe.inUse() {
			processes = append(processes, process{identity: identity{pid, p.StartTicks}, handling: handling{session: p.Session, suspect: true}})
		}
	}
	return processes
}

// isMarked reports whether a process was found before, or else is in the command's
// session and has its tag or its pipe.
func (s *search) isMarked(pid int, p proc.Process) (bool, error) {
	if was, known := s.known[identity{pid, p.StartTicks}]; known && was == p.Session {
		return true, nil
	} else if p.Session != s.session {
		return false, nil
	}
	environ, err := environment(pid)
	return bytes.Contains(environ, s.tag) || (s.pipe.inUse() && s.pipe.isIn(pid)), err
}

// environment returns the environment that a process was started with. In the
// middle of an exec it reads as empty, so that is believed only if it is so twice
// for a process that has its program loaded.
func environment(pid int) (environ []byte, err error) {
	const tries = 1000
	for try, empty := 0, 0; try < tries && empty < 2; try++ {
		if environ, err = os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ"); err != nil || len(environ) > 0 {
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

func (s *search) mayHaveDaemon() bool { return s.pipe.inUse() }

func (s *search) close() { s.pipe.close() }
