//go:build unix

package job

import (
	"os"
	"os/signal"
	"syscall"
	"time"
)

var (
	// stopSignals are the signals that cancel a job, with their numbers.
	stopSignals = map[os.Signal]int{syscall.SIGHUP: 1, os.Interrupt: 2, syscall.SIGQUIT: 3, syscall.SIGTERM: 15}
	// keyboardSignals are those of them that a terminal sends.
	keyboardSignals = []os.Signal{os.Interrupt, syscall.SIGQUIT}
	// passedSignals go on to the job's commands.
	passedSignals = []os.Signal{syscall.SIGUSR1, syscall.SIGUSR2}
)

// surviveBrokenPipes keeps a write to a standard error that nobody reads any more
// from killing the process, and so from replacing its exit code.
//
// [signal.Ignore] would not do: Go dies of a SIGPIPE that is on its way during that call,
// whichever pipe or socket it is about.
func surviveBrokenPipes() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

// dieOfInterrupt returns only in a container's init, which no signal of its own
// can kill.
func dieOfInterrupt() {
	if pid := os.Getpid(); pid != 1 {
		signal.Reset(os.Interrupt)
		_ = syscall.Kill(pid, syscall.SIGINT)
		time.Sleep(lastMoment) // another thread may be the one that gets it
	}
}
