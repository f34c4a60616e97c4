//go:build unix

package pgroup

import (
	"fmt"
	"io"
	"os/exec"
	"syscall"
)

// watchdog is a process that kills a group if this one dies, which it learns
// from the end of a pipe.
type watchdog struct {
	cmd  *exec.Cmd
	pipe io.Writer
}

func startWatchdog() (*watchdog, error) {
	const script = `trap '' HUP INT QUIT TERM; read -r group || exit; read -r _; kill -s KILL -- "-$group"`
	cmd := exec.Command("/bin/sh", "-c", script, "joblock-watchdog")
	cmd.Env = []string{}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // what kills our group must spare it
	pipe, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		// Not %w: a missing shell must not pass for a missing command.
		return nil, fmt.Errorf("cannot start the watchdog that ties the command to this process: %v", err) //nolint:errorlint // see above
	}
	return &watchdog{cmd, pipe}, nil
}

func (w *watchdog) watch(group int) {
	if w != nil {
		_, _ = fmt.Fprintln(w.pipe, group) // fails only if someone killed it
	}
}

func (w *watchdog) dismiss() {
	_ = w.cmd.Process.Kill()
	_ = w.cmd.Wait()
}
