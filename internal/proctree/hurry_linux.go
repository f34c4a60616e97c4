package proctree

import (
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// HurrySignals has Go's handler see the signals that the kernel has for this process.
// It can miss one that another thread has just taken from the kernel, except after [Own]
// in a program that was built without cgo.
func HurrySignals() {
	// A thread that unblocks a pending signal takes it at once.
	runtime.LockOSThread()
	var stops, before unix.Sigset_t
	stops.Val[0] = 1<<syscall.SIGTERM - 1 // which is the highest of them
	if unix.PthreadSigmask(unix.SIG_BLOCK, &stops, &before) == nil {
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
	}
	runtime.UnlockOSThread()

	// Each thread makes this call only when it is done with the signal that it has taken.
	if missesNoSignal() {
		_, _, _ = syscall.AllThreadsSyscall(syscall.SYS_GETPID, 0, 0, 0)
	}
}

// missesNoSignal reports whether HurrySignals may have every thread make a system call.
// Go refuses that with cgo, and panics in a program that imitates cgo, as a library's host may.
func missesNoSignal() bool { return owned && !cgo }
