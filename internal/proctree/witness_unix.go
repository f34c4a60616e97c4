//go:build unix

package proctree

import (
	"io"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"
)

// A witness tells whether this process's group has been sent a signal that asks it
// to stop, without a handler in this process. It is a shell in that group, which
// dies of such a signal.
//
// The kernel signals all of a group before any member can exit. So once a command
// has ended because of a signal, the witness has it too.
type witness struct {
	cmd   *exec.Cmd
	input *os.File
}

// startWitness returns nil if none is needed, or if there can be none, as without /bin/sh.
func startWitness() *witness {
	if !needsWitness() {
		return nil
	}
	cmd := exec.Command("/bin/sh", "-s", "signal-witness")
	input, err := pipeScript(cmd)
	if err != nil {
		return nil
	}
	defer cmd.Stdin.(io.Closer).Close()
	// SIGQUIT would leave a core file.
	if _, err = input.WriteString("trap 'exit 1' QUIT; trap '' USR1 USR2\n"); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		_ = input.Close()
		return nil
	}
	return &witness{cmd, input}
}

// signalled ends the witness, and reports whether it had got a signal. It reports
// false for nil, and when it is called again.
func (w *witness) signalled() bool {
	if w == nil || w.input.Close() != nil {
		return false
	}
	_ = w.cmd.Process.Signal(unix.SIGCONT) // in case it was stopped with the group
	return w.cmd.Wait() != nil
}
