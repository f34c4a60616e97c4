package proctree

import (
	"os"
	"os/exec"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/joblock/joblock/internal/proc"
	"github.com/joblock/joblock/internal/sys"
)

// hasProc reports whether /proc is there, and is that of our PID namespace.
var hasProc = sync.OnceValue(func() bool {
	self, _ := os.Readlink("/proc/self")
	return self == strconv.Itoa(os.Getpid())
})

func newTracker(cmd *exec.Cmd, tag string, exited <-chan struct{}) (tracker, error) {
	if !sys.Linux || !hasProc() {
		return newGroup(cmd, exited), nil
	}
	return newSearch(cmd, tag, exited)
}

// foregroundGroup is tcgetpgrp(3).
func foregroundGroup(fd int) (int, error) {
	group, err := unix.IoctlGetUint32(fd, unix.TIOCGPGRP)
	return int(group), err
}

func isAncestor(pid int) bool {
	for ancestor := os.Getppid(); ancestor > 0; {
		if ancestor == pid {
			return true
		}
		p, _ := proc.Stat(ancestor)
		ancestor = p.Parent
	}
	return false
}
