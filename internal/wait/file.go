// Package wait waits for a file lock: in the kernel where that can be cancelled,
// else for an event or by polling, and in memory behind a goroutine that is already
// waiting for the same thing.
package wait

import (
	"context"

	"github.com/joblock/joblock/internal/fscheck"
	"github.com/joblock/joblock/internal/sys"
)

// ForLock waits once for the lock on f, which someone else has. It sleeps in the
// kernel until f is locked, or if no thread can be had, until someone closes the
// file and it is worth another try. A grant that races with the end of ctx wins.
//
// It calls prepare only before a sleep in the kernel. Few waits get one, so prepare may
// open descriptors, which thousands of waits could not.
func (w *Watch) ForLock(ctx context.Context, f *sys.File, kind sys.Kind, prepare func()) (locked bool, err error) {
	thread, ok := newThread(ctx, f)
	if !ok {
		_, err := w.Sleep(ctx, fileClosed(f))
		return false, err
	}
	w.Stop()
	prepare()
	err = thread.lock(ctx, f, kind)
	return err == nil, err
}

// Lock locks f, waiting until ctx ends if it must. It tries even if ctx has ended,
// and returns sys.ErrHeld if it gives up.
func Lock(ctx context.Context, f *sys.File, kind sys.Kind) error {
	var watch Watch
	defer watch.Stop()
	for {
		err := fscheck.TryLock(f, kind)
		if err != sys.ErrHeld || ctx.Err() != nil {
			return err
		}
		if locked, err := watch.ForLock(ctx, f, kind, func() {}); locked || (err != nil && ctx.Err() == nil) {
			return err
		}
	}
}
