//go:build unix && !linux

package proctree

import (
	"os/exec"

	"golang.org/x/sys/unix"
)

func markLimit() string { return "" }

func needsWitness() bool { return true }

// hurrySignals does nothing: only on Linux is it known how.
func (*watched) hurrySignals() {}

func newTracker(cmd *exec.Cmd, _ marks, exited <-chan struct{}) members {
	return newGroup(cmd, nil, exited)
}

func startTied(cmd *exec.Cmd, _ <-chan struct{}) error { return cmd.Start() }

func reserveThreads() (wait func()) { return func() {} }

// foregroundGroup is tcgetpgrp(3).
func foregroundGroup(fd int) (int, error) { return unix.IoctlGetInt(fd, unix.TIOCGPGRP) }
