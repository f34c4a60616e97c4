//go:build linux

package main

import (
	"context"
	"os"
	"os/exec"
	"time"

	"github.com/gofrs/flock"
	"github.com/rogpeppe/go-internal/lockedfile"
	"golang.org/x/sys/unix"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/testing/testkit"
)

// A locker waits for path's lock and runs inside under it.
type locker func(ctx context.Context, path string, inside func())

// The subjects that many experiments share.
const (
	ours     = "joblock"
	noGuard  = "joblock NoGuard"
	handle   = "joblock Handle"
	bare     = "bare flock(2)"
	gofrs    = "gofrs/flock"
	gofrs1   = "gofrs/flock, 1 ms"
	gofrs10  = "gofrs/flock, 10 ms"
	gofrs100 = "gofrs/flock, 100 ms"
	goLocked = "lockedfile"
	flockCmd = "flock(1)"
	fcntl    = "joblock Fcntl"
	openFile = "joblock *os.File"
)

var lockers = map[string]locker{
	ours:     withJoblock(),
	noGuard:  withJoblock(joblock.NoGuard()),
	fcntl:    withJoblock(joblock.Fcntl()),
	gofrs1:   withGofrs(time.Millisecond),
	gofrs10:  withGofrs(10 * time.Millisecond),
	gofrs100: withGofrs(100 * time.Millisecond),
	openFile: func(ctx context.Context, path string, inside func()) {
		f := testkit.Must(os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o644))
		defer f.Close()
		defer testkit.Must(joblock.LockFileContext(ctx, f)).Release()
		inside()
	},
	bare: func(_ context.Context, path string, inside func()) {
		fd := testkit.Must(unix.Open(path, unix.O_CREAT|unix.O_RDONLY|unix.O_CLOEXEC, 0o644))
		testkit.Check(unix.Flock(fd, unix.LOCK_EX))
		inside()
		testkit.Check(unix.Flock(fd, unix.LOCK_UN))
		testkit.Check(unix.Close(fd))
	},
	goLocked: func(_ context.Context, path string, inside func()) {
		defer testkit.Must(lockedfile.MutexAt(path).Lock())()
		inside()
	},
	// As a script uses it: exec 9>path; flock 9; ...; exec 9>&-
	flockCmd: func(_ context.Context, path string, inside func()) {
		f := testkit.Must(os.Create(path))
		defer f.Close()
		cmd := exec.Command("flock", "3")
		cmd.ExtraFiles = []*os.File{f}
		testkit.Check(cmd.Run())
		inside()
	},
}

func withJoblock(opts ...joblock.Option) locker {
	return func(ctx context.Context, path string, inside func()) {
		lock := testkit.Must(joblock.LockContext(ctx, path, opts...))
		inside()
		testkit.Check(lock.Release())
	}
}

func withGofrs(poll time.Duration) locker {
	return func(ctx context.Context, path string, inside func()) {
		lock := flock.New(path)
		testkit.Must(lock.TryLockContext(ctx, poll))
		inside()
		testkit.Check(lock.Unlock())
	}
}

// live is a context that could be cancelled, as a real program's is. Waiting
// under one that cannot is cheaper.
var live, _ = context.WithCancel(context.Background())
