package pgroup

import (
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/joblock/joblock/internal/proc"
)

func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }

// foreground is tcgetpgrp(3).
func foreground(fd int) (int, error) {
	group, err := unix.IoctlGetUint32(fd, unix.TIOCGPGRP)
	return int(group), err
}

// awaitStop waits until a child is stopped, or reports false once it has ended.
func awaitStop(pid int) bool {
	for {
		var info unix.Siginfo
		if err := unix.Waitid(unix.P_PID, pid, &info, unix.WSTOPPED, nil); err != unix.EINTR {
			return err == nil
		}
	}
}

// findSplinters adds the groups of the members' descendants, such as timeout(1)
// and sudo(8) make. They are part of the command; a daemon, whose parent has
// gone, is not.
func (g *Group) findSplinters() {
	pids, _ := proc.PIDs(0)
	ours := unix.Getpgrp()
	processes := make(map[int]proc.Process, len(pids))
	for _, pid := range pids {
		if p, err := proc.Stat(pid); err == nil && p.Group > 1 && p.Group != ours { // to kill(2), 0 and -1 mean far more
			processes[pid] = p
		}
	}
	for known := 0; known != len(g.ids); {
		known = len(g.ids)
		for _, p := range processes {
			if slices.Contains(g.ids, processes[p.Parent].Group) && !slices.Contains(g.ids, p.Group) {
				g.ids = append(g.ids, p.Group)
			}
		}
	}
}

// onlyZombies reports whether all that is left of the group waits to be reaped.
// In a container without an init, that can take for ever.
func (g *Group) onlyZombies() bool {
	zombies := 0
	runs := func(pid int) bool {
		if group, err := unix.Getpgid(pid); err != nil || !slices.Contains(g.ids, group) {
			return false
		}
		p, err := proc.Stat(pid)
		if err == nil && !p.Alive {
			zombies++
		}
		return p.Alive
	}
	if runs(g.member) {
		return false
	}
	// A member may fork and die between the listing and our look at it.
	for range 2 {
		pids, _ := proc.PIDs(0)
		if i := slices.IndexFunc(pids, runs); i >= 0 {
			g.member = pids[i]
			return false
		}
	}
	return zombies > 0 // or else /proc hides the members
}
