//go:build linux

package soak

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/gofrs/flock"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/dotlock"
	"github.com/joblock/joblock/job"
)

// attempt is one go at the lock.
type attempt struct {
	path    string
	shared  bool
	wait    time.Duration // zero tries once
	viaJob  bool
	refresh bool
}

// A subject is a kind of lock under test.
type subject struct {
	// lock calls inside if it gets the lock.
	lock func(ctx context.Context, a attempt, inside func()) error
	// flawed subjects are there to show that the witness sees overlaps.
	flawed bool
	// A subject whose file is the lock has no shared mode, and no storm.
	fileIsLock bool
}

var subjects = map[string]subject{
	"flock":   {lock: withJoblock()},
	"fcntl":   {lock: withJoblock(joblock.Fcntl())},
	"noguard": {lock: withJoblock(joblock.NoGuard()), flawed: true},
	"gofrs":   {lock: withGofrs, flawed: true},

	"dotlock-file": {lock: withDotlock(dotlock.File), fileIsLock: true},
	// A kill between mkdir and the marker leaves a lock that only a TTL frees.
	"dotlock-dir": {lock: withDotlock(dotlock.Dir, dotlock.TTL(50*time.Millisecond)), fileIsLock: true},
}

func withDotlock(kind func(string, ...dotlock.Option) job.Locker, opts ...dotlock.Option) func(context.Context, attempt, func()) error {
	return func(ctx context.Context, a attempt, inside func()) error {
		return withJob(ctx, kind(a.path, opts...), a, inside)
	}
}

func withJoblock(base ...joblock.Option) func(context.Context, attempt, func()) error {
	return func(ctx context.Context, a attempt, inside func()) (err error) {
		opts := append([]joblock.Option{}, base...)
		if a.shared {
			opts = append(opts, joblock.Shared())
		}
		var lock *joblock.Lock
		switch {
		case a.viaJob:
			return withJob(ctx, job.File(a.path, opts...), a, inside)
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
		if got, err := try(); err != nil {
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
