package ledger

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/joblock/joblock/internal/outage"
	"github.com/joblock/joblock/internal/wait"
	"github.com/joblock/joblock/ledger/driver"
)

// lookEvery is the longest that a waiter goes without a look at its job, in case a
// signal was lost.
const lookEvery = 10 * time.Second

// watcher waits for one job to change.
type watcher struct {
	store   *Store
	signals <-chan driver.Signal // nil until the first wait
}

// await returns when the job may differ from v, or after d at the latest. The
// watch lasts until ctx ends, so every call must pass the same one.
func (w *watcher) await(ctx context.Context, v *view, d time.Duration) (signal driver.Signal, err error) {
	if w.signals == nil {
		// A change may have come before the watch, so the caller has to look again.
		w.signals, err = w.store.backend.Watch(ctx, v.name)
		if errors.Is(err, ErrUnreachable) {
			err = wait.Sleep(ctx, min(d, outage.LongestPause))
		}
		return signal, err
	}
	if last := v.record.Last; last.State == Running && !last.Expires.IsZero() {
		d = min(d, max(last.Expires.Sub(v.latest()), time.Millisecond))
	}
	// Chance keeps hosts that cron started together from looking together ever after.
	timer := time.NewTimer(min(d, lookEvery-rand.N(lookEvery/4).Truncate(time.Millisecond)))
	defer timer.Stop()
	select {
	case signal = <-w.signals:
	case <-timer.C:
	case <-ctx.Done():
	}
	return signal, ctx.Err()
}
