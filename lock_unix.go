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

// bequest is the copies that children get, made once for all of them.
type bequest struct {
	lock  []*os.File          // of the file and the marks
	given map[sys.FD]*os.File // of what this process itself inherited
}

func (l *Lock) inherit(cmd *exec.Cmd) error {
	if err := l.copyForChild(); err != nil {
		return err
	}
	// ExtraFiles decides every number up to its last, and nil closes one. So
	// what this process was given at those numbers has to be passed on by hand.
	files := slices.Clone(cmd.ExtraFiles)
	for ours := l.bequest.lock; len(ours) > 0; {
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

// copyForChild brings l.bequest.lock up to date: the file, and after it the marks,
// so that the child too lets go of them first. Marks are only ever added.
func (l *Lock) copyForChild() error {
	for i := len(l.bequest.lock); i <= len(l.guard.FDs()); i++ {
		fd := l.file.FD
		if i > 0 {
			fd = l.guard.FDs()[i-1]
		}
		f, err := l.copy(fd)
		if err != nil {
			return err
		}
		l.bequest.lock = append(l.bequest.lock, f)
	}
	return nil
}

func (l *Lock) passOn(fd sys.FD) (f *os.File, err error) {
	if l.bequest.given == nil {
		l.bequest.given = map[sys.FD]*os.File{}
	}
	if l.bequest.given[fd] == nil {
		l.bequest.given[fd], err = l.copy(fd)
	}
	return l.bequest.given[fd], err
}
