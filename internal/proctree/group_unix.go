//go:build unix

package proctree

import (
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// group tracks a command where there is no /proc. Without a terminal the command
// gets a process group of its own, which stands for all its processes. In a
// terminal it has to stay in ours, and only its first process is known.
type group struct {
	cmd    *exec.Cmd
	own    bool // the command leads a process group
	exited <-chan struct{}
}

func newGroup(cmd *exec.Cmd, exited <-chan struct{}) *group {
	var attr syscall.SysProcAttr
	if cmd.SysProcAttr != nil {
		attr = *cmd.SysProcAttr
	}
	if !attr.Setsid && !hasTerminal() {
		attr.Setpgid = true
	}
	cmd.SysProcAttr = &attr
	return &group{cmd: cmd, own: attr.Setsid || (attr.Setpgid && attr.Pgid == 0), exited: exited}
}

func (*group) marker() marker { return marker{} }

func (g *group) started() int {
	if g.own {
		return -g.cmd.Process.Pid
	}
	return g.cmd.Process.Pid
}

func (g *group) workers() []process { return g.all() }

func (g *group) all() []process {
	if g.running() {
		return []process{{}}
	}
	return nil
}

func (g *group) running() bool {
	if exited := isClosed(g.exited); !exited || !g.own {
		return !exited
	}
	// If this process is a container's init, nobody else reaps the workers.
	for reaped := 1; reaped > 0; {
		reaped, _ = unix.Wait4(-g.cmd.Process.Pid, nil, unix.WNOHANG, nil)
	}
	return unix.Kill(-g.cmd.Process.Pid, 0) != unix.ESRCH
}

func (g *group) await(process) bool {
	time.Sleep(pause)
	return !g.running()
}

// terminate also continues the processes: a stopped one cannot act on SIGTERM.
func (g *group) terminate(process) {
	g.signal(unix.SIGTERM)
	g.signal(unix.SIGCONT)
}

func (g *group) kill(process) { g.signal(unix.SIGKILL) }

func (g *group) signal(signal syscall.Signal) {
	if g.own {
		_ = unix.Kill(-g.cmd.Process.Pid, signal)
	} else {
		_ = g.cmd.Process.Signal(signal)
	}
}

func (g *group) hearsInterrupt() bool { return inOurGroup(g.cmd) }

func (*group) mayHaveDaemon() bool { return true }

func (*group) close() {}

func inOurGroup(cmd *exec.Cmd) bool {
	attr := cmd.SysProcAttr
	return attr == nil || (!attr.Setsid && !attr.Setpgid && !attr.Foreground)
}
