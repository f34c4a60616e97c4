//go:build unix

package proctree

import (
	_ "embed"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/joblock/joblock/internal/extrafiles"
)

// A watchdog is a shell that has the lock beside this process. If this process
// dies, it freezes the command's processes so that none can start another unseen, kills
// them, and exits once they are gone. So the command never outlives its runner, and the
// lock outlives the command.
//
// It is a shell, and not this program again, because that would run the program's
// init functions twice, and would be a hole in a setuid program.
type watchdog struct {
	cmd   *exec.Cmd
	input *os.File
}

//go:embed watchdog.sh
var watchScript string

// pipeScript prepares a shell to read its script from a pipe, and returns the end to write
// that to. The script ends when that end is closed, at the latest when this process dies.
func pipeScript(shell *exec.Cmd) (input *os.File, err error) {
	ends, err := pipe()
	if err != nil {
		return nil, err
	}
	theirs := os.NewFile(uintptr(ends[0]), "script")
	shell.Env, shell.Dir = []string{"PATH=/usr/bin:/bin"}, "/"
	shell.Stdin, shell.Stdout, shell.Stderr = theirs, theirs, theirs // output fails, and needs no /dev/null
	return os.NewFile(uintptr(ends[1]), "script"), nil
}

// startWatchdog starts a watchdog for a command that has not been started yet.
func startWatchdog(marks marks, inherit func(*exec.Cmd) error) (*watchdog, error) {
	cmd := extrafiles.Watchdog()
	input, err := pipeScript(cmd)
	if err != nil {
		return nil, err
	}
	defer cmd.Stdin.(io.Closer).Close()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of what kills our group or the command
	cmd.ExtraFiles = []*os.File{marks.pipe.file()}
	if err = inherit(cmd); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		_ = input.Close()
		return nil, err
	}
	w := &watchdog{cmd, input}
	file, mark := marks.text()
	w.tell("%s\nfile=%s mark='%s' marker=%s session=%d", watchScript, file, mark, marks.pipe.number(), session(0))
	return w, nil
}

// tell adds a line to the watchdog's script. That fails only if someone has killed
// the watchdog, or after strike.
func (w *watchdog) tell(format string, args ...any) {
	if w != nil {
		_, _ = fmt.Fprintf(w.input, format+"\n", args...)
	}
}

// watch tells the watchdog of a command that has started. The first process is
// forgotten once it has exited, since its ID may go to another.
func (w *watchdog) watch(cmd *exec.Cmd, exited <-chan struct{}) {
	pid, attr := cmd.Process.Pid, cmd.SysProcAttr
	switch {
	case attr != nil && attr.Setsid:
		w.tell("first=%d group=%[1]d session=%[1]d", pid)
	case leadsGroup(cmd):
		w.tell("first=%d group=%[1]d", pid)
	default:
		w.tell("first=%d", pid)
	}
	go func() {
		<-exited
		w.tell("first=")
	}()
}

// strike has the watchdog act as if this process had died.
func (w *watchdog) strike() {
	if w != nil {
		_ = w.input.Close()
	}
}

// dismiss ends the watchdog without its acting.
func (w *watchdog) dismiss() {
	if w != nil {
		_ = w.cmd.Process.Kill()
		_ = w.cmd.Wait()
		_ = w.input.Close()
	}
}
