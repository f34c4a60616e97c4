package testkit

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/joblock/joblock/internal/proc"
)

// Descriptors counts this process's open descriptors.
func Descriptors() int { return len(Must(os.ReadDir("/proc/self/fd"))) - 1 }

// Threads counts this process's threads.
func Threads() int { return len(Must(os.ReadDir("/proc/self/task"))) }

// Sleepers counts the requests that are asleep in the kernel for path's lock.
func Sleepers(path string) (count int) {
	var stat unix.Stat_t
	Check(unix.Stat(path, &stat))
	for _, request := range requests() {
		if request.Ino == stat.Ino {
			count++
		}
	}
	return count
}

// OwnSleepers counts this process's flock requests that are asleep in the kernel.
func OwnSleepers() (count int) {
	for _, request := range requests() {
		if request.PID == os.Getpid() {
			count++
		}
	}
	return count
}

// AwaitSleepers waits until n requests are asleep in the kernel for path's lock.
func AwaitSleepers(t testing.TB, path string, n int) {
	t.Helper()
	Until(t, fmt.Sprint(n, " sleep on the lock"), func() bool { return Sleepers(path) == n })
}

// NoLeaks returns a check that no more descriptors or goroutines exist than do
// now. The collector is off until then, so that no finalizer hides a leak.
func NoLeaks(t testing.TB) (check func()) {
	percent := debug.SetGCPercent(-1)
	descriptors, goroutines := Descriptors(), runtime.NumGoroutine()
	return func() {
		t.Helper()
		defer debug.SetGCPercent(percent)
		// The inotify descriptor, and the goroutine that reads it, outlast a wait by a moment.
		Until(t, "the goroutines end", func() bool { return runtime.NumGoroutine() <= goroutines })
		Until(t, "the descriptors are closed", func() bool { return Descriptors() <= descriptors })
	}
}

// Unshared returns cmd as run by unshare(1) with the given options.
func Unshared(t testing.TB, cmd *exec.Cmd, options ...string) *exec.Cmd {
	t.Helper()
	NeedRoot(t)
	if out, err := exec.Command(Need(t, "unshare"), append(options, "true")...).CombinedOutput(); err != nil {
		Lacking(t, string(out))
	}
	wrapped := exec.Command("unshare", append(options, cmd.Args...)...)
	wrapped.Env = cmd.Env
	return wrapped
}

// requests returns every request that is asleep in the kernel. A reading that may have
// missed one would let a test take "cannot tell" for "none".
func requests() []proc.Lock {
	for began := time.Now(); time.Since(began) < Patience; {
		all, whole, err := proc.Requests()
		if Check(err); whole {
			return all
		}
	}
	panic("the kernel's table of locks changes too fast to be read")
}
