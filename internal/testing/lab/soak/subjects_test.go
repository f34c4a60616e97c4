//go:build linux

package soak

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/dotlock"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
)

// attempt is one go at the lock.
type attempt struct {
	path      string
	shared    bool          // or under AtMost, one of the places
	wait      time.Duration // zero tries once
	viaJob    bool
	viaHandle bool
	priority  bool // if it is exclusive
	counted   bool // among the waiters
	refresh   bool
}

// A subject is a kind of lock under test.
type subject struct {
	// lock calls inside if it gets the lock.
	lock func(ctx context.Context, a attempt, inside func()) error
	// flawed subjects are there to show that the witness sees overlaps.
	flawed bool
	// A subject whose file is the lock has no shared mode, and no storm.
	fileIsLock bool
	// atMost subjects have only so many shared holders.
	atMost bool
}

var subjects = map[string]subject{
	"flock":          {lock: withJoblock(joblock.Shared())},
	"fcntl":          {lock: withJoblock(joblock.Shared(), joblock.Fcntl())},
	"atmost":         {lock: withJoblock(joblock.AtMost(places)), atMost: true},
	"noguard":        {lock: withJoblock(joblock.Shared(), joblock.NoGuard()), flawed: true},
	"atmost-noguard": {lock: withJoblock(joblock.AtMost(places), joblock.NoGuard()), atMost: true, flawed: true},
	"gofrs":          {lock: withGofrs, flawed: true},

	"dotlock-file": {lock: withDotlock(dotlock.File), fileIsLock: true},
	// A kill between mkdir and the marker leaves a lock that only a TTL frees.
	"dotlock-dir": {lock: withDotlock(dotlock.Dir, dotlock.TTL(50*time.Millisecond)), fileIsLock: true},
}

func withDotlock(kind func(string, ...dotlock.Option) job.Locker, opts ...dotlock.Option) func(context.Context, attempt, func()) error {
	return func(ctx context.Context, a attempt, inside func()) error {
		return withJob(ctx, kind(a.path, opts...), a, inside)
	}
}

// handles has this process's handles, by the attempt that each was opened for.
var handles sync.Map

func handleFor(a attempt, opts []joblock.Option) (*joblock.Handle, error) {
	a.wait, a.refresh = 0, false
	if h, ok := handles.Load(a); ok {
		return h.(*joblock.Handle), nil
	}
	h, err := joblock.Open(a.path, opts...)
	if err != nil {
		return nil, err
	}
	first, raced := handles.LoadOrStore(a, h)
	if raced {
		testkit.Check(h.Close())
	}
	return first.(*joblock.Handle), nil
}

func closeHandles() {
	for _, h := range handles.Range {
		testkit.Check(h.(*joblock.Handle).Close())
	}
}

func takeByHandle(ctx context.Context, a attempt, opts []joblock.Option) (*joblock.Lock, error) {
	h, err := handleFor(a, opts)
	if err != nil {
		return nil, err
	} else if a.wait == 0 {
		return h.TryLock()
	}
	ctx, cancel := context.WithTimeout(ctx, a.wait)
	defer cancel()
	return h.LockContext(ctx)
}

func withJoblock(shared joblock.Option, base ...joblock.Option) func(context.Context, attempt, func()) error {
	return func(ctx context.Context, a attempt, inside func()) (err error) {
		opts := append([]joblock.Option{joblock.CreateDir()}, base...)
		if a.shared {
			opts = append(opts, shared)
		} else if a.priority {
			opts = append(opts, joblock.Priority())
		}
		if a.counted {
			opts = append(opts, joblock.MaxWaiters(2))
		}
		var lock *joblock.Lock
		switch {
		case a.viaJob:
			return withJob(ctx, job.File(a.path, opts...), a, inside)
		case a.viaHandle:
			lock, err = takeByHandle(ctx, a, opts)
		case a.wait == 0:
			lock, err = joblock.TryLock(a.path, opts...)
		default:
			lock, err = joblock.LockContext(ctx, a.path, append(opts, joblock.Timeout(a.wait))...)
		}
		if err != nil {
			return err
		}
		if a.refresh {
			err = lock.Refresh()
		}
		inside()
		return errors.Join(err, lock.Release())
	}
}

func withJob(ctx context.Context, l job.Locker, a attempt, inside func()) error {
	result := job.Run(ctx, l, func(context.Context) error { inside(); return nil }, job.Wait(a.wait), job.Logger(slog.New(slog.DiscardHandler)))
	return errors.Join(result.Err, result.ReleaseErr)
}

func withGofrs(ctx context.Context, a attempt, inside func()) error {
	lock := flock.New(a.path)
	try := lock.TryLock
	if a.shared {
		try = lock.TryRLock
	}
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		if got, err := try(); errors.Is(err, fs.ErrNotExist) {
			_ = os.MkdirAll(filepath.Dir(a.path), 0o755) // the storm may undo it
		} else if err != nil {
			return err
		} else if got {
			inside()
			return lock.Unlock()
		}
		if time.Since(start) >= a.wait || ctx.Err() != nil {
			return joblock.ErrBusy
		}
	}
}
