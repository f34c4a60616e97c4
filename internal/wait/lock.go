package wait

import (
	"context"
	"errors"

	"github.com/joblock/joblock/internal/sys"
)

// errMustPoll is block's answer when the kernel cannot do the waiting just now.
var errMustPoll = errors.New("no kernel wait")

// Lock locks f, waiting until ctx ends. A grant can race with the end of ctx,
// so the caller must unlock f after an error too.
//
// Before it sleeps in the kernel it calls prepare, for work that would
// otherwise delay the hand-off.
func Lock(ctx context.Context, f *sys.File, kind sys.Kind, prepare func()) error {
	backoff := Backoff{InCrowd: true}
	for {
		if err := sys.TryLock(f, kind); !errors.Is(err, sys.ErrHeld) {
			return err
		}
		if err := block(ctx, f, kind, prepare); !errors.Is(err, errMustPoll) {
			return err
		}
		if err := backoff.Sleep(ctx); err != nil {
			return err
		}
	}
}
