package proctree

import (
	"math/rand/v2"
	"os"
	"runtime"
	"strconv"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

var owned bool

// Own says that this process exists to run one command, which it is about to start.
// That allows what a library must not do to its host:
//
//   - It marks the command with a random RLIMIT_LOCKS, which the kernel does not
//     enforce. A process keeps that whatever becomes of its parent, its environment
//     and its descriptors, and cannot hide it. Unlike a subreaper's children, it can
//     also be seen once this process is dead.
//   - It takes the threads that it will need, since the command may use up the limit
//     on processes, and Go dies if it cannot have one.
//   - As a container's init, it reaps the orphans.
//   - It interrupts all its threads to make sure of a signal, and so saves the witness.
func Own() { owned = true }

// markLimit sets the limit that marks a command, and returns its value between spaces.
// It returns "" if it has set none.
func markLimit() string {
	var limit unix.Rlimit
	if !owned || unix.Getrlimit(unix.RLIMIT_LOCKS, &limit) != nil {
		return ""
	}
	limit.Cur = 1<<30 + rand.Uint64N(1<<30) // a 32-bit program keeps this much
	if unix.Setrlimit(unix.RLIMIT_LOCKS, &limit) != nil {
		return ""
	}
	return " " + strconv.FormatUint(limit.Cur, 10) + " "
}

// reserveThreads has Go start threads, which it then keeps. It returns a function
// that waits until that is done.
func reserveThreads() (wait func()) {
	// One runs Go code. Others wait for the first process, a worker and the network.
	const threads = 5
	var locked, done sync.WaitGroup
	if owned {
		runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), 2))
		locked.Add(threads)
		for range threads {
			done.Go(func() {
				runtime.LockOSThread()
				defer runtime.UnlockOSThread()
				locked.Done()
				locked.Wait()
			})
		}
	}
	return done.Wait
}

func isInit() bool { return owned && os.Getpid() == 1 }

// reapUntil reaps orphans, if that is this process's task, until the one that has
// ended is first. It leaves that one to be waited for.
func reapUntil(first int) {
	for isInit() {
		var info struct { // siginfo_t, of which unix.Siginfo does not show the process
			_   [3]int32
			_   [0]uintptr
			pid int32
			_   [128]byte
		}
		err := unix.Waitid(unix.P_ALL, 0, (*unix.Siginfo)(unsafe.Pointer(&info)), unix.WEXITED|unix.WNOWAIT, nil)
		if err == nil && int(info.pid) != first {
			_, _ = unix.Wait4(int(info.pid), nil, 0, nil)
		} else if err != unix.EINTR {
			return
		}
	}
}

// reap reaps the orphans that have ended, if that is this process's task. The first
// process must have been waited for.
func reap() {
	for pid := 1; isInit() && pid > 0; {
		pid, _ = unix.Wait4(-1, nil, unix.WNOHANG, nil)
	}
}
