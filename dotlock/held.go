package dotlock

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/wait"
	"github.com/joblock/joblock/job"
)

// touchEvery keeps a lock fresh even for lockfile -l 1.
const touchEvery = 500 * time.Millisecond

// held is a lock that we made and have flocked. A command inherits the flock.
type held struct {
	*joblock.Lock
	protocol protocol
	file     *os.File
	path     string
}

func (h *held) Context(ctx context.Context) context.Context { return ctx }

func (h *held) Keep(ctx context.Context) error {
	for first := true; wait.Sleep(ctx, touchEvery) == nil; first = false {
		if there, err := isAt(h.file, h.path); !there && err == nil {
			return h.lost()
		}
		_ = touch(h.path) // tried again in a moment; a takeover shows above
		if first {
			// Or a power cut could leave the lock without our marker, to block
			// for ever. A short job is spared the cost.
			_ = h.file.Sync()
		}
	}
	return nil
}

func (h *held) Release(job.Outcome) error {
	there, err := isAt(h.file, h.path)
	if there {
		err = h.protocol.remove(h.path)
	} else if err == nil {
		err = h.lost()
	}
	return cmp.Or(err, h.close())
}

func (h *held) close() error { return cmp.Or(h.Lock.Release(), h.file.Close()) }

func (h *held) lost() error {
	return fmt.Errorf("%w: %s was removed or taken over", joblock.ErrLost, h.path)
}
