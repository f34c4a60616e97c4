//go:build unix && !linux

package proctree

import (
	"os"
	"os/exec"

	"golang.org/x/sys/unix"
)

func newTracker(cmd *exec.Cmd, _ string, exited <-chan struct{}) (tracker, error) {
	return newGroup(cmd, exited), nil
}

// foregroundGroup is tcgetpgrp(3).
func foregroundGroup(fd int) (int, error) { return unix.IoctlGetInt(fd, unix.TIOCGPGRP) }

// isAncestor knows only the parent: there is no portable list of processes.
func isAncestor(pid int) bool { return pid == os.Getppid() }
