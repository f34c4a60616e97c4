package joblock

import (
	"os"

	"github.com/joblock/joblock/internal/sys"
)

// copies are the duplicates of a lock's descriptors that it has handed out. They
// are duplicates so that closing one does not touch the lock.
type copies struct {
	view      *os.File            // for File, whose caller may close it
	inherited map[sys.FD]*os.File // for Inherit, by the descriptor that each copies
}

func (c *copies) close() {
	_ = c.view.Close() // it may be nil, or closed by File's caller
	for _, f := range c.inherited {
		_ = f.Close()
	}
}

func duplicate(fd sys.FD, name string) (*os.File, error) {
	dup, err := sys.Dup(fd)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(dup), name), nil
}
