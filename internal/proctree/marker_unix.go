//go:build unix

package proctree

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/joblock/joblock/internal/extrafiles"
	"github.com/joblock/joblock/internal/sys"
)

// marks are what a command's processes inherit, so that they can be told from others.
type marks struct {
	tag   string      // in the environment
	limit string      // in /proc/PID/limits; empty except after [Own]
	pipe  *markerPipe // nil on systems other than Linux
}

// text tells the watchdog how to recognize the command's processes: for each of them, the
// file of this name in /proc/PID contains this text.
func (m marks) text() (file, text string) {
	if m.limit != "" {
		return "limits", m.limit
	}
	return "environ", m.tag
}

// markerPipe is a pipe whose reading end a command inherits. It marks the processes
// that have it, and its writing end tells whether there are any.
type markerPipe struct {
	writer  *os.File
	id      sys.ID
	fd      int               // the number of the reading end in the command
	forExec extrafiles.Copies // needed only until the command has started
}

// pipe is os.Pipe without Go's poller, which would need descriptors of its own.
func pipe() (ends [2]int, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err = unix.Pipe(ends[:]); err == nil {
		unix.CloseOnExec(ends[0])
		unix.CloseOnExec(ends[1])
	}
	return ends, os.NewSyscallError("pipe", err)
}

// newMarkerPipe adds a new pipe to cmd's descriptors.
func newMarkerPipe(cmd *exec.Cmd) (*markerPipe, error) {
	ends, err := pipe()
	if err != nil {
		return nil, err
	}
	defer unix.Close(ends[0])
	m := &markerPipe{writer: os.NewFile(uintptr(ends[1]), "marker"), forExec: extrafiles.Copies{}}
	info, err := sys.Fstat(ends[0])
	if m.id = info.ID; err == nil {
		m.fd, err = m.forExec.Add(cmd, ends[0])
	}
	if err != nil {
		m.close()
		return nil, err
	}
	return m, nil
}

// The methods below may be called on nil, which is a pipe that nobody has.

func (m *markerPipe) file() *os.File {
	if m == nil {
		return nil
	}
	return m.writer
}

func (m *markerPipe) number() string {
	if m == nil {
		return ""
	}
	return strconv.Itoa(m.fd)
}

// inUse reports whether any process has the reading end.
func (m *markerPipe) inUse() bool { return !m.awaitClose(0) }

// awaitClose reports whether the last process closes the reading end within d.
func (m *markerPipe) awaitClose(d time.Duration) bool {
	if m == nil {
		return true
	}
	fds := []unix.PollFd{{Fd: int32(m.writer.Fd())}}
	_, err := unix.Poll(fds, int(d.Milliseconds()))
	return err == nil && fds[0].Revents&unix.POLLERR != 0
}

// started closes what only the start needed.
func (m *markerPipe) started() {
	if m != nil {
		m.forExec.Close()
	}
}

func (m *markerPipe) close() {
	m.started()
	_ = m.file().Close()
}
