//go:build unix

package pgroup

import (
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// terminal does for a command what a shell does: only the foreground group may
// read the terminal and gets its Ctrl-C, so the command's group has to be that
// one for a while. A nil terminal stands for none.
type terminal struct {
	fd   int
	ours int  // this process's group
	lent bool // the command was started in the foreground

	closing   chan struct{}
	following sync.WaitGroup
}

// openTerminal arranges for cmd to start in the foreground, if we are there.
func openTerminal(cmd *exec.Cmd) *terminal {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	t := &terminal{fd: fd, closing: make(chan struct{})}
	t.ours, _ = unix.Getpgid(0)
	if t.lent = t.heldBy(t.ours); t.lent {
		cmd.SysProcAttr.Foreground, cmd.SysProcAttr.Ctty = true, fd
	}
	if _, err := foreground(0); err == nil && cmd.Stdin == nil {
		cmd.Stdin = os.Stdin
	}
	return t
}

func (t *terminal) heldBy(group int) bool {
	if t == nil {
		return false
	}
	holder, err := foreground(t.fd)
	return err == nil && holder == group
}

// give puts a group in the foreground. Done from the background, that would
// stop this process unless SIGTTOU is blocked, as it is between Go's fork and
// exec. So a child does it, and then finds nothing to execute.
func (t *terminal) give(group int) {
	_, _ = syscall.ForkExec("", nil, &syscall.ProcAttr{Sys: &syscall.SysProcAttr{Foreground: true, Pgid: group, Ctty: t.fd}})
}

// follow keeps job control working until close. When Ctrl-Z stops the command,
// it stops us too, so that the shell notices; and a command that stopped for
// want of the terminal gets it once we have it.
func (t *terminal) follow(group int) {
	if t == nil {
		return
	}
	t.following.Go(func() {
		for awaitStop(group) {
			suspended := t.heldBy(group)
			if suspended {
				t.give(t.ours)
				_ = syscall.Kill(0, syscall.SIGTSTP)
			}
			// The pause also lets that signal take hold.
			for again := true; again; again = !suspended && !t.heldBy(t.ours) {
				select {
				case <-t.closing:
					return
				case <-time.After(100 * time.Millisecond):
				}
			}
			if t.heldBy(t.ours) {
				t.give(group)
			}
			_ = syscall.Kill(-group, syscall.SIGCONT)
		}
	})
}

// close takes the terminal back from group, which is 0 if it failed to start.
func (t *terminal) close(group int) {
	if t == nil {
		return
	}
	close(t.closing)
	t.following.Wait()
	if t.heldBy(group) || (group == 0 && t.lent) {
		t.give(t.ours)
	}
	_ = unix.Close(t.fd)
}
