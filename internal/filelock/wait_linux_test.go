package filelock_test

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/sys"
	"github.com/joblock/joblock/internal/testing/testkit"
)

func init() {
	roles["expire-deaf"] = func(args []string) {
		signal.Ignore()
		expired := 0
		for range 40 {
			_, err := joblock.LockContext(context.Background(), args[0], append(options(args[1]), joblock.Timeout(3*time.Millisecond))...)
			if errors.Is(err, context.DeadlineExceeded) {
				expired++
			}
		}
		fmt.Println(expired, "expired")
		fmt.Println(testkit.Threads())
		testkit.Hear()
	}
}

func needKernelWait(t *testing.T) {
	if !sys.Linux {
		t.Skip("this build polls")
	}
}

func TestWaitSleepsInTheKernelUntilCancelled(t *testing.T) {
	needKernelWait(t)
	eachMechanism(t, func(t *testing.T, mechanism string) {
		path := testkit.Path(t)
		holder := hold(t, path, mechanism)
		ctx, cancel := context.WithCancel(t.Context())
		waiter := await(ctx, path, options(mechanism)...)
		testkit.AwaitSleepers(t, path, 1)
		cancel()
		assert.ErrorIs(t, testkit.Receive(t, waiter), context.Canceled)
		assert.Zero(t, testkit.Sleepers(path))
		holder.Finish()
		assert.Equal(t, "free", ask(t, path, mechanism))
	})
}

func TestWaitsExpireWithSignalsIgnored(t *testing.T) {
	eachMechanism(t, func(t *testing.T, mechanism string) {
		path := testkit.Path(t)
		take(t, path, mechanism)
		cmd := testkit.Self("expire-deaf", path, mechanism)
		cmd.Env = append(cmd.Env, "GOMAXPROCS=1")
		child := testkit.Start(t, cmd).Expect("40 expired")
		assert.Less(t, testkit.Must(strconv.Atoi(child.Line())), 12, "threads")
		assert.Zero(t, testkit.Sleepers(path))
	})
}

// In a library SIGPROF has no handler, and sending it would kill the host.
func TestWaitExpiresInACSharedLibrary(t *testing.T) {
	needKernelWait(t)
	testkit.Need(t, "gcc")
	if host := output(t, exec.Command("go", "env", "GOHOSTARCH")); host != runtime.GOARCH {
		t.Skip("this machine's Python loads libraries only for ", host)
	}
	path := testkit.Path(t)
	library := filepath.Join(testkit.Dir(t), "wait.so")
	code, out := testkit.Run(t, exec.Command("go", "build", "-buildmode=c-shared", "-o", library, "./testdata/cshared"))
	require.Zero(t, code, out)
	take(t, path, "")
	assert.Equal(t, "1", output(t, exec.Command(testkit.Need(t, "python3"), "-c", `
import ctypes, signal, sys
library = ctypes.CDLL(sys.argv[1])
library.Expires(sys.argv[2].encode())
signal.signal(signal.SIGURG, signal.SIG_IGN)
print(library.Expires(sys.argv[2].encode()))
`, library, path)))
}

func TestFailuresLeaveNothingBehind(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	eachMechanism(t, func(t *testing.T, mechanism string) {
		path := testkit.Path(t)
		hold(t, path, mechanism)
		defer testkit.NoLeaks(t)()
		threads := testkit.Threads()
		for i := range 2000 {
			_, err := joblock.TryLock(path, options(mechanism)...)
			require.ErrorIs(t, err, joblock.ErrBusy)
			_, err = joblock.LockContext(t.Context(), path, append(options(mechanism), joblock.Timeout(time.Duration(i%100)*time.Microsecond))...)
			require.ErrorIs(t, err, joblock.ErrBusy)
			_, err = joblock.TryLock("/dev/null", options(mechanism)...)
			require.Error(t, err)
		}
		assert.LessOrEqual(t, testkit.Threads(), threads+4, "the runtime keeps a few idle threads")
		assert.Zero(t, testkit.Sleepers(path))
	})
}

// heededContext calls heeded whenever someone prepares to wait for its end.
type heededContext struct {
	context.Context
	heeded func()
}

func (c heededContext) Done() <-chan struct{} {
	c.heeded()
	return c.Context.Done()
}

func TestThousandsWaitForOneFile(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	path := testkit.Path(t)
	holder := hold(t, path, "")
	descriptors, threads := testkit.Descriptors(), testkit.Threads()
	waiters := make([]<-chan error, 12_000)
	// They arrive one by one, since Go starts a thread for each first try that is held up.
	for i := range waiters {
		arrived := make(chan struct{})
		waiters[i] = await(heededContext{t.Context(), sync.OnceFunc(func() { close(arrived) })}, path)
		testkit.Receive(t, arrived)
	}
	untilWaiting(t, len(waiters))
	assert.Less(t, testkit.Threads()-threads, 48)
	assert.LessOrEqual(t, testkit.Descriptors()-descriptors, 5, "one file, two directories and two for cancelling")
	holder.Finish()
	for _, waiter := range waiters {
		require.NoError(t, <-waiter)
	}
}

func TestWaitersOnManyFilesShareACapOnThreads(t *testing.T) {
	dir := testkit.Dir(t)
	var locks []*joblock.Lock
	var waiters []<-chan error
	descriptors := testkit.Descriptors()
	for i := range 400 {
		path := filepath.Join(dir, strconv.Itoa(i))
		locks = append(locks, take(t, path, "noguard"))
		waiters = append(waiters, await(t.Context(), path))
	}
	untilWaiting(t, len(waiters))
	if sys.Linux {
		testkit.Until(t, "256 sleep in the kernel", func() bool { return testkit.OwnSleepers() >= 256 })
	}
	assert.LessOrEqual(t, testkit.OwnSleepers(), 256)
	assert.LessOrEqual(t, testkit.Descriptors()-descriptors, 400*2+256*4+3, "a waiter without a thread has only its file open")
	for i, lock := range locks {
		require.NoError(t, lock.Release())
		require.NoError(t, testkit.Receive(t, waiters[i]))
	}
}

// Our waiter stands in the kernel's queue between two of flock(1), and gets its turn
// between theirs. A poller would come last, since the lock is never left free.
func TestFairShareBesideFlock(t *testing.T) {
	needKernelWait(t)
	path := testkit.Path(t)
	// The shell stays, since a signal for its exit would send a sleeping thread to the back.
	theirs := func() *testkit.Process {
		return testkit.Start(t, exec.Command("sh", "-c", `exec 9<"$0"; "$1" 9; echo held; read _; exec 9<&-; read _`, path, testkit.Need(t, "flock")))
	}
	first := take(t, path, "")
	ahead := theirs()
	testkit.AwaitSleepers(t, path, 1)
	ours := testkit.Go(func() *joblock.Lock { return testkit.Must(joblock.LockContext(t.Context(), path)) })
	testkit.AwaitSleepers(t, path, 2)
	behind := theirs()
	testkit.AwaitSleepers(t, path, 3)

	require.NoError(t, first.Release())
	ahead.Expect("held").Say("release")
	lock := testkit.Receive(t, ours)
	testkit.AwaitSleepers(t, path, 1)
	require.NoError(t, lock.Release())
	behind.Expect("held")
}
