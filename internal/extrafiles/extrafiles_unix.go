//go:build unix

package extrafiles

import (
	"os"
	"os/exec"
	"slices"

	"github.com/joblock/joblock/internal/sys"
)

// FirstFree is the lowest descriptor that a shell's redirections leave alone.
const FirstFree = 10

// Add has cmd inherit the descriptors, at numbers from FirstFree on. It returns
// the number of the last.
//
// cmd.ExtraFiles decides every number up to its end, and nil closes one. So what
// this process was given at those numbers goes on the list too.
func (c Copies) Add(cmd *exec.Cmd, fds ...sys.FD) (last int, err error) {
	files := slices.Clone(cmd.ExtraFiles)
	for len(fds) > 0 || endangersGiven(cmd, files) {
		var next *os.File
		if number := 3 + len(files); sys.Inheritable(number) {
			next, err = c.of(number)
		} else if number >= FirstFree && len(fds) > 0 {
			next, err = c.of(fds[0])
			fds, last = fds[1:], number
		}
		if err != nil {
			return 0, os.NewSyscallError("dup", err)
		}
		files = append(files, next)
	}
	cmd.ExtraFiles = files
	return last, nil
}

func (c Copies) of(fd sys.FD) (f *os.File, err error) {
	if f = c[fd]; f == nil {
		if f, err = sys.DupFile(fd, "inherited"); err == nil {
			c[fd] = f
		}
	}
	return f, err
}

// endangersGiven reports whether starting cmd with these extra files could
// overwrite, in the child, a descriptor that this process inherited. Between fork and exec
// Go copies the files to temporary numbers, just above both the list's end and the files'
// own numbers, whether or not those numbers are in use.
func endangersGiven(cmd *exec.Cmd, extra []*os.File) bool {
	// Package exec opens these later, at the lowest free numbers: a pipe for each
	// standard stream, and one for itself.
	const later = 8
	end := 3 + len(extra)
	highest, count := end, 1+3
	note := func(f *os.File) {
		if f != nil {
			highest, count = max(highest, int(f.Fd())), count+1
		}
	}
	for _, stream := range []any{cmd.Stdin, cmd.Stdout, cmd.Stderr} {
		f, _ := stream.(*os.File)
		note(f)
	}
	for _, f := range extra {
		note(f)
	}
	for fd := highest; fd <= highest+count+later; fd++ {
		if sys.Inheritable(fd) {
			return true
		}
	}
	return false
}
