package proctree

import (
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// needsWitness reports whether a command is worth a witness. Our own commands can do
// without if they were built without cgo, and then start sooner.
func needsWitness() bool { return !owned || cgo }

// hurrySignals has Go's handler see the signals that the kernel has for this process.
func (w *watched) hurrySignals() {
	// A thread that unblocks a pending signal takes it at once.
	runtime.LockOSThread()
	var stops, before unix.Sigset_t
	stops.Val[0] = 1<<syscall.SIGTERM - 1 // which is the highest of them
	if unix.PthreadSigmask(unix.SIG_BLOCK, &stops, &before) == nil {
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
	}
	runtime.UnlockOSThread()

	// Another thread may have taken one, and be on its way into the handler. It makes this
	// call only afterwards. A witness is the better way: Go refuses the call with cgo, and
	// panics in a program that imitates cgo.
	if w.witness == nil && !cgo {
		_, _, _ = syscall.AllThreadsSyscall(syscall.SYS_GETPID, 0, 0, 0)
	}
}
