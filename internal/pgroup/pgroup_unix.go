//go:build unix

package pgroup

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
)

// Group is a command's process group.
type Group struct {
	id       int
	ids      []int // id, and the groups that have split off from it
	member   int   // a process that was running at the last look
	terminal *terminal
	watchdog *watchdog
}

// Start starts cmd as the leader of a new group. If tied is set, the group is
// killed when this process dies. Call Close from the same goroutine.
func Start(cmd *exec.Cmd, tied bool) (_ *Group, err error) {
	var attr syscall.SysProcAttr
	if cmd.SysProcAttr != nil {
		attr = *cmd.SysProcAttr
	}
	if attr.Pgid != 0 {
		return nil, errors.New("the command needs a process group of its own; leave SysProcAttr.Pgid unset")
	}
	cmd.SysProcAttr = &attr

	g := &Group{}
	if tied {
		if g.watchdog, err = startWatchdog(cmd); err != nil {
			return nil, err
		}
		// Until its exec is over the command shows no tag, so the kernel covers
		// it. That goes by the starting thread, which therefore must stay.
		runtime.LockOSThread()
		dieWithParent(&attr)
	}
	if !attr.Setsid { // a new session is a new group, and has no terminal
		attr.Setpgid = true
		g.terminal = openTerminal(cmd)
	}
	if err := cmd.Start(); err != nil {
		g.Close()
		return nil, err
	}
	g.id = cmd.Process.Pid
	g.ids, g.member = []int{g.id}, g.id
	g.watchdog.watch(g.id)
	g.terminal.follow(g.id)
	return g, nil
}

// Interrupted reports whether the command, which has been waited for, died of a
// Ctrl-C that only its group got.
func (g *Group) Interrupted(state *os.ProcessState) bool {
	return g.terminal.heldBy(g.id) && state != nil && signalOf(state) == syscall.SIGINT
}

// Close takes the terminal back and lets go of whatever is left of the group.
func (g *Group) Close() {
	g.terminal.close(g.id)
	if g.watchdog != nil {
		g.watchdog.dismiss()
		runtime.UnlockOSThread()
	}
}

// ExitCode returns a command's status as a shell gives it.
func ExitCode(state *os.ProcessState) int {
	if signal := signalOf(state); signal > 0 {
		return 128 + int(signal)
	}
	return state.ExitCode()
}

// signalOf returns the signal that killed a process, or -1.
func signalOf(state *os.ProcessState) syscall.Signal {
	return state.Sys().(syscall.WaitStatus).Signal()
}

// terminate also continues them: a stopped process cannot act on SIGTERM.
func (g *Group) terminate() { g.signal(syscall.SIGTERM, syscall.SIGCONT) }

func (g *Group) kill() { g.signal(syscall.SIGKILL) }

func (g *Group) signal(signals ...syscall.Signal) {
	g.findSplinters()
	for _, signal := range signals {
		for _, id := range g.ids {
			_ = syscall.Kill(-id, signal)
		}
	}
}

func (g *Group) running() bool {
	g.ids = slices.DeleteFunc(g.ids, func(id int) bool { return syscall.Kill(-id, 0) == syscall.ESRCH })
	return len(g.ids) > 0 && !g.onlyZombies()
}
