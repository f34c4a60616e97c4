// Package dotlock gives a job the locks that shell scripts take with
// lockfile(1), dotlockfile(1) or mkdir: the lock is held while something exists
// at its path. Use it to exclude such scripts, and [job.File] otherwise.
//
//	job.Main(dotlock.File("/var/lib/myapp/report.lock", dotlock.TTL(time.Hour)), sendReport)
//
// A holder touches its lock twice a second, so that no script finds it stale,
// and keeps a flock(2) on it, so that this package can tell a dead holder from a
// live one and take over at once.
//
// These locks and those of the root package do not exclude each other. Give
// them different paths: an ordinary lock file stays, and so would block here.
//
// Windows is unsupported. So are [Dir] on NFS and SMB, and mounts of those without
// locks, since there a flock does not reach other hosts. On FUSE and in gVisor it
// may not either, so a takeover there first watches the lock for three seconds.
package dotlock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/fscheck"
	"github.com/joblock/joblock/internal/inspect"
	"github.com/joblock/joblock/internal/lockpath"
	"github.com/joblock/joblock/internal/sys"
	"github.com/joblock/joblock/job"
)

// File returns the lock of lockfile(1) and dotlockfile(1): a small file at path.
// A file there that holds more than a number is an error, and is left alone.
func File(path string, opts ...Option) job.Locker { return newLocker(fileProtocol{}, path, opts) }

// Dir returns the lock of a script that uses mkdir and rmdir: a directory at
// path. One that holds more than a small file named pid is an error, and is
// left alone.
func Dir(path string, opts ...Option) job.Locker { return newLocker(dirProtocol{}, path, opts) }

// An Option changes how a lock is taken. A nil Option changes nothing.
type Option func(*locker)

// TTL takes over another program's lock once nobody has touched it for longer
// than d, like lockfile -l. The default, zero, never does. It has no bearing on
// a lock that this package made: that is taken over when its holder is dead, and only then.
func TTL(d time.Duration) Option {
	return func(l *locker) {
		if l.ttl = d; d < 0 {
			l.err = fmt.Errorf("dotlock.TTL(%v): the duration is negative", d)
		}
	}
}

// A protocol is one kind of thing that is a lock by existing.
type protocol interface {
	// create makes the lock, or returns an error that matches fs.ErrExist.
	create(path string) (*held, error)
	// fits says why the thing at the path cannot be a lock, going by its stat.
	fits(info fs.FileInfo) error
	// mayBeOurs says whether this package can have made it, going by its stat.
	mayBeOurs(info fs.FileInfo) bool
	// examine says whether this package made f, or why f cannot be a lock.
	examine(f *os.File) (ours bool, err error)
	remove(path string) error
}

func notALock(what string) error {
	return fmt.Errorf("this is %s, not a lock, so it stays; correct the path, or move it away", what)
}

type locker struct {
	protocol
	path string
	ttl  time.Duration
	err  error // about the arguments
}

func newLocker(p protocol, path string, opts []Option) *locker {
	abs, err := lockpath.Abs(path)
	l := &locker{protocol: p, path: cmp.Or(abs, path), err: cmp.Or(errUnsupported, err)}
	for _, opt := range opts {
		if opt != nil {
			opt(l)
		}
	}
	return l
}

func (l *locker) String() string { return l.path }

func (l *locker) Identity(context.Context) string { return lockpath.Resolved(l.path) }

func (l *locker) Holder(context.Context) *job.BusyError { return l.busy(nil) }

func (l *locker) Acquire(ctx context.Context, patience time.Duration) (job.Held, error) {
	start := time.Now()
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	pacer := pacer{path: l.path}
	defer pacer.stop()
	for ctx.Err() == nil {
		h, err := l.attempt(ctx)
		switch {
		case err == nil:
			return h, nil
		case ctx.Err() != nil:
		case !errors.Is(err, joblock.ErrBusy):
			return nil, l.failure(err)
		case patience <= 0:
			return nil, l.busy(&joblock.BusyError{Path: l.path})
		case pacer.pause(waiting) != nil && ctx.Err() == nil:
			return nil, l.busy(expired{&joblock.BusyError{Path: l.path, Waited: time.Since(start)}})
		}
	}
	return nil, ctx.Err()
}

// attempt takes the lock if it is free, dead or stale.
func (l *locker) attempt(ctx context.Context) (*held, error) {
	if l.err != nil {
		return nil, l.err
	}
	const rounds = 100 // a round is repeated only if someone else came or went
	for range rounds {
		info, err := os.Lstat(l.path)
		if err == nil {
			err = l.removeAbandoned(ctx, info)
		}
		if err != nil && !fscheck.IsGone(err) && !fscheck.Displaced(l.path, err) {
			return nil, err
		}
		switch h, err := l.create(l.path); {
		case errors.Is(err, fs.ErrNotExist):
			return nil, fmt.Errorf("create the directory %s first: %w", lockpath.Parent(l.path), err)
		case errors.Is(err, fs.ErrPermission):
			return nil, lockpath.Explain(l.path, cmp.Or(errors.Unwrap(err), err))
		case !errors.Is(err, fs.ErrExist) && !fscheck.Displaced(l.path, err):
			return h, err
		}
		fscheck.Revalidate(l.path)
	}
	return nil, joblock.ErrBusy
}

// failure makes err name the lock's path, once.
func (l *locker) failure(err error) error {
	if inner, ok := err.(*fs.PathError); ok && inner.Path == l.path { //nolint:errorlint // a wrapper has more to say
		return err
	}
	return &fs.PathError{Op: "lock", Path: l.path, Err: err}
}

// expired is the error of a wait that ran out.
type expired struct{ error }

func (e expired) Unwrap() []error { return []error{e.error, context.DeadlineExceeded} }

// busy adds to err what can be known of the holder.
func (l *locker) busy(err error) *job.BusyError {
	seen := inspect.Blocker(l.path, sys.Kind{})
	since := seen.Since
	if born, ok := birth(l.path); ok {
		since = born
	}
	// The time of modification shows a lock's age only if nobody is touching it.
	if info, err := os.Lstat(l.path); err == nil {
		quiet := time.Since(info.ModTime())
		telling := quiet > silenceOfTheDead || (quiet >= 0 && !l.mayBeOurs(info))
		if telling && (since.IsZero() || info.ModTime().Before(since)) {
			since = info.ModTime()
		}
	}
	busy := &job.BusyError{Holder: seen.Holder, Since: since, Err: err}
	if since.IsZero() {
		busy.SinceErr = seen.AgeUnknown
	}
	return busy
}
