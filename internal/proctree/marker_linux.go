package proctree

import (
	"os"
	"os/exec"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/joblock/joblock/internal/proc"
	"github.com/joblock/joblock/internal/sys"
)

// firstFree is the lowest descriptor that a shell's redirections leave alone.
const firstFree = 10

// markerPipe is a pipe whose reading end a command inherits. Nothing is written
// to it. It marks the processes that have it, and its writing end tells whether
// there are any.
type markerPipe struct {
	marker
	reader  *os.File
	id      sys.ID
	forExec []*os.File // needed only until the command has started
}

// newMarkerPipe adds a new pipe to cmd's descriptors.
func newMarkerPipe(cmd *exec.Cmd) (*markerPipe, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("pipe2", err)
	}
	m := &markerPipe{marker: marker{writer: os.NewFile(uintptr(ends[1]), "marker")}, reader: os.NewFile(uintptr(ends[0]), "marker")}
	m.forExec = []*os.File{m.reader}
	info, err := sys.Fstat(ends[0])
	if m.id = info.ID; err == nil {
		err = m.addTo(cmd)
	}
	if err != nil {
		m.close()
		return nil, err
	}
	return m, nil
}

// lastGiven is the highest descriptor that this process was started with.
var lastGiven = sync.OnceValue(func() (last int) {
	fds, _ := proc.FDs(os.Getpid())
	for _, fd := range fds {
		if sys.Inheritable(fd) {
			last = max(last, fd)
		}
	}
	return last
})

// addTo appends the pipe to cmd.ExtraFiles. That list closes every number that it
// leaves nil, and Go uses the numbers after it as scratch space. So the descriptors
// that this process was given, such as a script's 9>file, go on the list too.
func (m *markerPipe) addTo(cmd *exec.Cmd) error {
	files := slices.Clone(cmd.ExtraFiles)
	for fd := 3 + len(files); m.fd == 0 || fd <= lastGiven(); fd++ {
		var next *os.File
		if fd <= lastGiven() && sys.Inheritable(fd) {
			dup, err := sys.Dup(fd)
			if err != nil {
				return os.NewSyscallError("dup", err)
			}
			next = os.NewFile(uintptr(dup), "inherited")
			m.forExec = append(m.forExec, next)
		} else if m.fd == 0 && fd >= firstFree {
			next, m.fd = m.reader, fd
		}
		files = append(files, next)
	}
	cmd.ExtraFiles = files
	return nil
}

// inUse reports whether any process has the reading end.
func (m *markerPipe) inUse() bool {
	fds := []unix.PollFd{{Fd: int32(m.writer.Fd())}}
	_, err := unix.Poll(fds, 0)
	return err != nil || fds[0].Revents&unix.POLLERR == 0
}

// isIn reports whether a process has inherited the pipe. Another child of this
// process has it too between its fork and its exec, but as close-on-exec.
func (m *markerPipe) isIn(pid int) bool {
	found, _ := proc.Descriptors(pid, nil, func(dev, ino uint64) bool { return sys.ID{Dev: dev, Ino: ino} == m.id })
	return slices.ContainsFunc(found, func(d proc.Descriptor) bool { return d.Inheritable })
}

// started closes what only the start needed.
func (m *markerPipe) started() {
	for _, f := range m.forExec {
		_ = f.Close()
	}
	m.forExec = nil
}

func (m *markerPipe) close() {
	m.started()
	_ = m.writer.Close()
}
