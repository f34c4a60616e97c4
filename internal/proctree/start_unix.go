//go:build unix

package proctree

import (
	"bytes"
	"errors"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/joblock/joblock/internal/sys"
)

// start starts cmd. exited will be closed once it has been waited for.
func start(cmd *exec.Cmd, options Options, exited <-chan struct{}) (_ started, err error) {
	w := &watched{witness: startWitness()} // first, or it would inherit the limit that marks the command
	w.marks = marks{tag: newTag(options.Locks), limit: markLimit()}
	awaitThreads := reserveThreads()
	defer func() {
		if err != nil {
			w.close()
		}
	}()
	cmd.Env = append(cmd.Environ(), w.tag)
	if sys.Linux {
		if w.pipe, err = newMarkerPipe(cmd); err != nil {
			return nil, &StartError{Op: "prepare", Err: err}
		}
	}
	w.members = newTracker(cmd, w.marks, exited)

	launch := cmd.Start
	w.dog, err = startWatchdog(w.marks, options.Inherit)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		// Without a shell, the best that can be had is that the kernel kills the first
		// process, and that the others keep the lock.
		launch = func() error { return startTied(cmd, exited) }
		err = options.Inherit(cmd)
	}
	if err != nil {
		return nil, &StartError{Op: "start the watchdog that ties the command to this process", Err: err}
	}

	path, args := cmd.Path, cmd.Args
	cmd.Path, cmd.Args = Interpreted(cmd)
	awaitThreads()
	err = launch()
	cmd.Path, cmd.Args = path, args
	if err != nil {
		return nil, &StartError{Err: err}
	}
	w.dog.watch(cmd, exited)
	w.pipe.started()
	return w, nil
}

// watched is the members of a command, and what is there to keep track of them.
type watched struct {
	members
	marks
	*witness
	dog *watchdog // nil without a shell
}

// kill kills p. If the search for the command's processes has failed, as when this process
// is out of descriptors, it has the watchdog find and kill them instead.
func (w *watched) kill(p process) {
	if w.members.kill(p); p.unseen {
		w.dog.strike()
	}
}

func (w *watched) close() {
	w.dog.dismiss()
	w.signalled() // which ends the witness
	w.pipe.close()
}

// attributes returns cmd's SysProcAttr, which is then its own to change.
func attributes(cmd *exec.Cmd) *syscall.SysProcAttr {
	var attr syscall.SysProcAttr
	if cmd.SysProcAttr != nil {
		attr = *cmd.SysProcAttr
	}
	cmd.SysProcAttr = &attr
	return &attr
}

func leadsGroup(cmd *exec.Cmd) bool {
	attr := cmd.SysProcAttr
	return attr != nil && (attr.Setsid || (attr.Setpgid && attr.Pgid == 0))
}

func inOurGroup(cmd *exec.Cmd) bool {
	attr := cmd.SysProcAttr
	return attr == nil || (!attr.Setsid && !attr.Setpgid && !attr.Foreground)
}

// Interpreted returns the program and the arguments to execute for cmd. They are
// those of cmd, unless it is a script without a #! line: the kernel refuses such a
// file, and shells and execvp(3) give it to sh.
func Interpreted(cmd *exec.Cmd) (path string, args []string) {
	file := cmd.Path
	if !filepath.IsAbs(file) && cmd.Dir != "" {
		file = cmd.Dir + "/" + file
	}
	if cmd.Err != nil || !isBareScript(file) {
		return cmd.Path, cmd.Args
	}
	script := cmd.Path
	if !strings.HasPrefix(script, "/") {
		script = "./" + script
	}
	// Through exec, the kernel still gets its turn at a text format that it knows.
	return "/bin/sh", slices.Concat([]string{"sh", "-c", `exec "$0" "$@"`, script}, cmd.Args[min(1, len(cmd.Args)):])
}

// isBareScript reports whether path is an executable text file without a #! line.
func isBareScript(path string) bool {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var head [128]byte
	n, err := unix.Pread(fd, head[:], 0)
	firstLine, _, _ := bytes.Cut(head[:max(n, 0)], []byte("\n"))
	if err != nil || bytes.HasPrefix(firstLine, []byte("#!")) || bytes.IndexByte(firstLine, 0) >= 0 {
		return false
	}
	return unix.Access(path, unix.X_OK) == nil
}

// session returns the session of a process, or -1.
func session(pid int) int {
	id, err := unix.Getsid(pid)
	if err != nil {
		return -1
	}
	return id
}

// awaitExit reports whether the first process ends within a pause.
func awaitExit(exited <-chan struct{}) bool {
	select {
	case <-exited:
		return true
	case <-time.After(pause):
		return false
	}
}
