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
	// ExtraFiles decides every number up to its last, and nil closes one. So
	// what this process was given at those numbers has to be passed on by hand.
	files := slices.Clone(cmd.ExtraFiles)
	for ours := l.descriptors(); len(ours) > 0; {
		var (
			next *os.File
			err  error
		)
		if number := 3 + len(files); sys.Inheritable(number) {
			next, err = l.copies.forChild(number, l.request.path)
		} else if number >= firstInherited {
			next, err = l.copies.forChild(ours[0], l.request.path)
			ours = ours[1:]
		}
		if err != nil {
			return err
		}
		files = append(files, next)
	}
	cmd.ExtraFiles = files
	return nil
}

// forChild returns the copy of fd that all children get.
func (c *copies) forChild(fd sys.FD, name string) (*os.File, error) {
	if f := c.inherited[fd]; f != nil {
		return f, nil
	}
	f, err := duplicate(fd, name)
	if err != nil {
		return nil, err
	}
	if c.inherited == nil {
		c.inherited = map[sys.FD]*os.File{}
	}
	c.inherited[fd] = f
	return f, nil
}
