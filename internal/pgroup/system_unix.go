//go:build unix && !linux

package pgroup

import (
	"syscall"

	"golang.org/x/sys/unix"
)

func dieWithParent(*syscall.SysProcAttr) {}

// foreground is tcgetpgrp(3).
func foreground(fd int) (int, error) { return unix.IoctlGetInt(fd, unix.TIOCGPGRP) }

// awaitStop gives up at once: there is no portable way to wait for a stop
// without the risk of reaping the child.
func awaitStop(int) bool { return false }

// onlyZombies leaves zombies to init, which reaps them at once.
func (*Group) onlyZombies() bool { return false }

// findSplinters finds none: there is no portable list of processes.
func (*Group) findSplinters() {}
