//go:build unix

package testkit

import (
	"os/exec"
	"syscall"
)

// ownGroup gives cmd a session of its own, away from the user's terminal.
func ownGroup(cmd *exec.Cmd) (kill func()) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setsid = true
	return func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
