package job

import (
	"context"
	"time"
)

// An Inspector is a [Locker] that can tell of its lock without taking it.
type Inspector interface {
	// Identity lets the runner refuse a job that starts itself, and so would wait for
	// ever for the lock that it runs under. It returns a text that is the same, in every
	// process, for all Lockers that keep each other out, and differs for all others. An
	// empty one turns the check off. For a Locker that is no Inspector, its String is used.
	Identity(ctx context.Context) string

	// Holder says who has the lock, for the record of a long wait. It returns nil
	// if it knows nothing.
	Holder(ctx context.Context) *BusyError
}

func identityOf(ctx context.Context, l Locker) string {
	if inspector, ok := l.(Inspector); ok {
		return inspector.Identity(ctx)
	}
	return l.String()
}

// longWait is how long a run waits for its lock before it says so in the log.
const longWait = 5 * time.Second

// announceWait logs whom the run is waiting for, unless stop is called within longWait.
func (r *run) announceWait(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	timer := time.AfterFunc(longWait, func() {
		var busy *BusyError
		if inspector, ok := r.locker.(Inspector); ok {
			busy = inspector.Holder(ctx)
		}
		if ctx.Err() == nil {
			r.logWait(ctx, busy)
		}
	})
	return func() {
		timer.Stop()
		cancel()
	}
}
