//go:build darwin || dragonfly || freebsd || illumos || linux || netbsd || openbsd

package joblock

import (
	"os"
	"os/exec"
	"slices"

	"github.com/joblock/joblock/internal/sys"
)

// firstInherited is the lowest number that a shell's redirections leave alone.
const firstInherited = 10

func (l *Lock) inherit(cmd *exec.Cmd) error {
	if err := l.copyForChild(); err != nil {
		return err
	}
	// ExtraFiles decides every number up to its last, and nil closes one. So
	// what this process was given at those numbers has to be passed on by hand.
	files := slices.Clone(cmd.ExtraFiles)
	for ours := l.forChild; len(ours) > 0; {
		var next *os.File
		if fd := 3 + len(files); sys.Inheritable(fd) {
			var err error
			if next, err = l.passOn(fd); err != nil {
				return err
			}
		} else if fd >= firstInherited {
			next, ours = ours[0], ours[1:]
		}
		files = append(files, next)
	}
	cmd.ExtraFiles = files
	return nil
}

// copyForChild brings l.forChild up to date: the file, and after it the marks,
// so that the child too lets go of them first. Marks are only ever added.
func (l *Lock) copyForChild() error {
	for i := len(l.forChild); i <= len(l.guard.FDs()); i++ {
		fd := l.file.FD
		if i > 0 {
			fd = l.guard.FDs()[i-1]
		}
		f, err := l.copy(fd)
		if err != nil {
			return err
		}
		l.forChild = append(l.forChild, f)
	}
	return nil
}

func (l *Lock) passOn(fd sys.FD) (f *os.File, err error) {
	if l.passingOn == nil {
		l.passingOn = map[sys.FD]*os.File{}
	}
	if l.passingOn[fd] == nil {
		l.passingOn[fd], err = l.copy(fd)
	}
	return l.passingOn[fd], err
}
