//go:build unix

package proctree

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// start starts cmd. exited will be closed once it has been waited for.
func start(cmd *exec.Cmd, options Options, exited <-chan struct{}) (members, error) {
	tag := newTag(options.Locks)
	cmd.Env = append(cmd.Environ(), tag)
	tracker, err := newTracker(cmd, tag, exited)
	if err != nil {
		return nil, &StartError{Op: "prepare", Err: err}
	}
	var dog *watchdog
	if options.Tied {
		if dog, err = startWatchdog(tag, tracker.marker()); err != nil {
			tracker.close()
			return nil, &StartError{Op: "start the watchdog that ties the command to this process", Err: err}
		}
	}
	all := members(tracker)
	if dog != nil {
		all = watched{tracker, dog}
	}

	path, args := cmd.Path, cmd.Args
	cmd.Path, cmd.Args = Interpreted(cmd)
	err = cmd.Start()
	cmd.Path, cmd.Args = path, args
	if err != nil {
		all.close()
		return nil, &StartError{Err: err}
	}
	if target := tracker.started(); dog != nil {
		dog.watch(target, exited)
	}
	return all, nil
}

// A tracker is the members of a command from before its start.
type tracker interface {
	members
	// marker returns the pipe that the command inherits, if it gets one.
	marker() marker
	// started is called after the start. It returns what to give kill(2) to reach
	// the first process, or its whole group if it has one of its own.
	started() (target int)
}

// marker is a pipe that marks the processes that have it open.
type marker struct {
	writer *os.File // the end that this process keeps; nil for no pipe
	fd     int      // the number of the other end in the command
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
