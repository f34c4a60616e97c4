package proctree

import (
	"os"
	"os/exec"
	"slices"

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

// addTo appends the pipe to cmd.ExtraFiles. That list closes every number that it
// leaves nil, so the descriptors that this process was given, such as a script's
// 9>file, go on the list too.
func (m *markerPipe) addTo(cmd *exec.Cmd) error {
	cmd.ExtraFiles = slices.Clone(cmd.ExtraFiles)
	for m.fd == 0 || endangersGiven(cmd) {
		var next *os.File
		if fd := 3 + len(cmd.ExtraFiles); sys.Inheritable(fd) {
			dup, err := sys.Dup(fd)
			if err != nil {
				return os.NewSyscallError("dup", err)
			}
			next = os.NewFile(uintptr(dup), "inherited")
			m.forExec = append(m.forExec, next)
		} else if m.fd == 0 && fd >= firstFree {
			next, m.fd = m.reader, fd
		}
		cmd.ExtraFiles = append(cmd.ExtraFiles, next)
	}
	return nil
}

// endangersGiven reports whether starting cmd could overwrite a descriptor that this
// process was given. To move the files into place, Go borrows a number for each,
// and one for itself, above the list and above all the files' own numbers.
func endangersGiven(cmd *exec.Cmd) bool {
	const spare = 4 // for what package exec opens later: the null device and a pipe
	highest, count := 3+len(cmd.ExtraFiles), 1
	for _, stream := range []any{cmd.Stdin, cmd.Stdout, cmd.Stderr} {
		if f, ok := stream.(*os.File); ok && f != nil {
			highest, count = max(highest, int(f.Fd())), count+1
		}
	}
	for _, f := range cmd.ExtraFiles {
		if f != nil {
			highest, count = max(highest, int(f.Fd())), count+1
		}
	}
	for fd := highest; fd <= highest+count+spare; fd++ {
		if fd >= 3+len(cmd.ExtraFiles) && sys.Inheritable(fd) {
			return true
		}
	}
	return false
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
