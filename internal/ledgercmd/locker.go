package ledgercmd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/ledger"
	"github.com/joblock/joblock/ledger/driver"
)

// lazyLocker opens the store within the run, so that a failure to do so has a log
// record and an exit code like any other failure of the lock.
type lazyLocker struct {
	in      invocation
	name    string
	options *runOptions
	start   []ledger.JobOption           // all but that for --slot
	slot    *typedSlot                   // nil without --slot
	store   atomic.Pointer[ledger.Store] // nil until it is open
}

// noBackend lets package ledger check names and options before any store is opened, so
// that a mistake in them is bad usage and not a failure of the lock.
type noBackend struct {
	driver.Backend
	name string
}

func (b noBackend) String() string    { return b.name }
func (noBackend) Close() error        { return nil }
func (noBackend) UseNamespace(string) {}

// vet has the ledger judge the name and the options, without a look at any store.
func (l *lazyLocker) vet() error {
	store, err := ledger.New(noBackend{name: l.in.program}, ledger.Lease(l.options.lease))
	if err != nil {
		return err
	}
	opts := l.start
	if l.slot != nil {
		opts = append(slices.Clip(opts), ledger.Slot(l.slot.time))
	}
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	if _, err := store.Job(l.name, opts...).Acquire(ended, 0); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// close hangs up in good order. A server logs a connection that just breaks off.
func (l *lazyLocker) close() {
	if store := l.store.Load(); store != nil {
		_ = store.Close() // the run is on record by now
	}
}

func (l *lazyLocker) String() string {
	return fmt.Sprintf("%s:%.512s", l.in.program, strings.TrimSpace(l.name))
}

// open returns the store, and opens it if it is not open yet.
func (l *lazyLocker) open(ctx context.Context, patience time.Duration) (*ledger.Store, error) {
	if l.store.Load() == nil {
		store, err := l.in.openWithin(ctx, patience, ledger.Lease(l.options.lease))
		if err != nil {
			return nil, err
		}
		l.store.Store(store)
	}
	return l.store.Load(), nil
}

func (l *lazyLocker) Acquire(ctx context.Context, wait time.Duration) (job.Held, error) {
	began := time.Now()
	store, err := l.open(ctx, wait)
	if err != nil {
		return nil, err
	}
	slot, err := l.slotOption(ctx, store)
	for errors.Is(err, ledger.ErrUnreachable) && time.Since(began) < wait && ctx.Err() == nil {
		slot, err = l.slotOption(ctx, store) // which paces its own tries
	}
	if err != nil {
		return nil, err
	}
	if wait != 0 && wait != job.Forever {
		wait = max(wait-time.Since(began), time.Nanosecond) // zero would make it a try
	}
	return store.Job(l.name, append(slices.Clip(l.start), slot)...).Acquire(ctx, wait)
}

// slotOption returns the option for --slot, or nil. It refuses a run by hand that would
// do a scheduled job's work beside its slots, or under a mistyped name.
func (l *lazyLocker) slotOption(ctx context.Context, store *ledger.Store) (ledger.JobOption, error) {
	if l.slot != nil {
		t, err := l.slot.of(ctx, store, l.name)
		return ledger.Slot(t), err
	} else if l.in.Changed("schedule") || l.in.Changed("every") {
		return nil, nil
	}
	status, err := store.Status(ctx, l.name)
	switch {
	case errors.Is(err, ledger.ErrNoJob) && !l.options.force:
		return nil, nil
	case err == nil && status.Schedule != "" && !l.options.force:
		return nil, fmt.Errorf("the job has the schedule '%s', and this run names no slot: add --force to run it now for its latest slot, "+
			"or drop the schedule with '%s resolve JOB unschedule'", status.Schedule, l.in.program)
	}
	return nil, withSuggestion(ctx, store, l.name, err)
}

func (l *lazyLocker) Identity(ctx context.Context) string {
	store, err := l.open(ctx, 0)
	if err != nil { // which Acquire will report
		return ""
	}
	return store.Job(l.name).(job.Inspector).Identity(ctx)
}

func (l *lazyLocker) Holder(ctx context.Context) *job.BusyError {
	if store := l.store.Load(); store != nil {
		return store.Job(l.name).(job.Inspector).Holder(ctx)
	}
	return nil
}
