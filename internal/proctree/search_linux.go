package proctree

import (
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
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

	known  map[identity]int  // what the last search found, and in which session
	unsure map[identity]bool // what it could not look into, and must not signal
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

// find returns the command's processes among those that are worth a look, oldest
// first.
func (s *search) find(worthALook func(pid int) bool) []process {
	first, firstRuns := s.cmd.Process.Pid, !isClosed(s.exited)
	young, found := map[int]proc.Process{}, map[int]proc.Process{}
	var hidden []int
	for pid := range candidates(first, uptime()-s.began) {
		if !worthALook(pid) {
			continue
		}
		const tick = time.Second / 100
		p, err := proc.Stat(pid)
		if err != nil || !p.Alive || p.StartTicks < int64(s.began/tick) {
			continue
		}
		young[pid] = p
		if was, known := s.known[identity{pid, p.StartTicks}]; known && was == p.Session {
			found[pid] = p
		} else if p.Session == s.session {
			if marked, err := s.isMarked(pid); marked {
				found[pid] = p
			} else if os.IsPermission(err) {
				hidden = append(hidden, pid)
			}
		}
	}
	if firstRuns {
		found[first] = young[first]
	}
	addDescendants(found, young)

	s.known, s.unsure = map[identity]int{}, map[identity]bool{}
	var processes []process
	for pid, p := range found {
		_, hasParent := found[p.Parent]
		s.known[identity{pid, p.StartTicks}] = p.Session
		processes = append(processes, process{
			identity: identity{pid, p.StartTicks},
			session:  p.Session,
			orphan:   pid != first && !hasParent,
			deaf:     p.Group != unix.Getpgrp() || p.Ignored&(1<<(unix.SIGINT-1)) != 0,
		})
	}
	// An orphan of another user, as sudo becomes, may be the one that still has the
	// pipe. That is reason enough to wait for it, but not to signal it.
	for _, pid := range hidden {
		if p := young[pid]; len(found) == 0 && session(p.Parent) != s.session && s.pipe.inUse() {
			s.unsure[identity{pid, p.StartTicks}] = true
			processes = append(processes, process{identity: identity{pid, p.StartTicks}, session: p.Session})
		}
	}
	slices.SortFunc(processes, func(a, b process) int { return cmp.Or(cmp.Compare(a.started, b.started), a.pid-b.pid) })
	return processes
}

func addDescendants(found, among map[int]proc.Process) {
	for before := 0; before != len(found); {
		before = len(found)
		for pid, p := range among {
			if _, ok := found[p.Parent]; ok {
				found[pid] = p
			}
		}
	}
}

// isMarked reports whether a process has the tag or the pipe.
func (s *search) isMarked(pid int) (bool, error) {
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

// pin returns a pidfd for p, or -1 on a kernel that has none. It reports false if
// p has ended, since its ID may then be another's.
func pin(p process) (pidfd int, now proc.Process, ok bool) {
	pidfd, err := unix.PidfdOpen(p.pid, 0)
	if err != nil {
		pidfd = -1
	}
	now, _ = proc.Stat(p.pid)
	return pidfd, now, now.Alive && now.StartTicks == p.started
}

func (s *search) await(p process) bool {
	if p.pid == s.cmd.Process.Pid && !isClosed(s.exited) {
		select {
		case <-s.exited:
			return true
		case <-time.After(pause):
			return false
		}
	}
	pidfd, now, ok := pin(p)
	defer unix.Close(pidfd)
	if !ok || now.Session != p.session || (s.unsure[p.identity] && !s.pipe.inUse()) {
		return true
	}
	ended, _ := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, int(pause.Milliseconds()))
	return ended > 0
}

// terminate also continues the process: a stopped one cannot act on SIGTERM.
func (s *search) terminate(p process) {
	s.signal(p, unix.SIGTERM)
	s.signal(p, unix.SIGCONT)
}

func (s *search) kill(p process) { s.signal(p, unix.SIGKILL) }

func (s *search) signal(p process, signal syscall.Signal) {
	if p.pid == s.cmd.Process.Pid && !isClosed(s.exited) {
		_ = s.cmd.Process.Signal(signal)
		return
	}
	pidfd, _, ok := pin(p)
	defer unix.Close(pidfd)
	switch {
	case !ok || s.unsure[p.identity]:
	case pidfd >= 0:
		_ = unix.PidfdSendSignal(pidfd, signal, nil, 0)
	default:
		_ = unix.Kill(p.pid, signal)
	}
}

func (s *search) hearsInterrupt() bool { return inOurGroup(s.cmd) }

func (s *search) close() { s.pipe.close() }
