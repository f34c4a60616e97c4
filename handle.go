package joblock

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"sync"

	"github.com/joblock/joblock/internal/sys"
)

// idleClaims is how many sets of descriptors a Handle keeps. Goroutines that
// share a Handle need a set each, and any more open their own.
const idleClaims = 4

var errHandleClosed = fmt.Errorf("the handle was closed: %w", fs.ErrClosed)

// A Handle is for a lock that is taken again and again. It keeps its descriptors
// open between acquisitions, which makes each about twice as fast, and is
// otherwise like [TryLock] and [LockContext]: each acquisition is a [Lock] of its
// own, goroutines that share a Handle exclude each other, and a replaced file or
// directory is followed. An idle Handle holds no lock.
//
// Its methods may be called from any goroutine.
type Handle struct {
	request *request

	mu     sync.Mutex // guards the fields below
	idle   []*claim
	closed bool
}

// Open returns a Handle for the lock that [TryLock] takes with these arguments.
// It creates the file if it is missing, and takes no lock.
func Open(path string, opts ...Option) (*Handle, error) {
	r, err := requestForPath(path, opts)
	if err != nil {
		return nil, err
	}
	h, c := &Handle{request: r}, r.newClaim()
	// The first acquisition opens the file anew if it cannot be opened just now.
	if err := c.open(); err != nil && err != errMoved && err != sys.ErrLeased {
		return nil, pathError("open", r.path, err)
	}
	return h, h.putBack(c)
}

// TryLock takes the lock if it is free, as the function [TryLock] does.
func (h *Handle) TryLock() (*Lock, error) {
	t, err := h.newTaker()
	if err != nil {
		return nil, err
	}
	return t.tryLock()
}

// LockContext waits for the lock, as the function [LockContext] does.
func (h *Handle) LockContext(ctx context.Context) (*Lock, error) {
	t, err := h.newTaker()
	if err != nil {
		return nil, err
	}
	return t.lockContext(ctx)
}

// Close closes the descriptors, and makes later acquisitions fail with
// [fs.ErrClosed]. It releases no lock and ends no wait. Further calls, and calls
// on a nil Handle, do nothing.
func (h *Handle) Close() error {
	if h == nil {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	var err error
	for _, c := range h.idle {
		err = cmp.Or(c.close(), err)
	}
	if h.idle, h.closed = nil, true; err != nil {
		return pathError("close", h.request.path, err)
	}
	return nil
}

func (h *Handle) newTaker() (taker, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	t := taker{request: h.request, handle: h}
	switch last := len(h.idle) - 1; {
	case h.closed:
		return t, pathError("lock", h.request.path, errHandleClosed)
	case last < 0:
		t.claim = h.request.newClaim()
	default:
		t.claim, h.idle = h.idle[last], h.idle[:last]
	}
	return t, nil
}

// putBack unlocks c, and keeps it for the next acquisition or else closes it. A
// nil Handle keeps nothing.
func (h *Handle) putBack(c *claim) error {
	// A network file system revalidates a file when it is opened.
	if h == nil || c.file.Remote {
		return c.close()
	}
	err := c.unlock()
	c.file.CloseSpares()
	c.reused = c.state == opened

	h.mu.Lock()
	defer h.mu.Unlock()
	if err != nil || h.closed || len(h.idle) == idleClaims {
		return cmp.Or(err, c.close())
	}
	h.idle = append(h.idle, c)
	return nil
}
