//go:build unix

package job

import (
	"os"
	"syscall"
)

// stopSignals are the signals that cancel a job, with their numbers.
var stopSignals = map[os.Signal]int{syscall.SIGHUP: 1, os.Interrupt: 2, syscall.SIGTERM: 15}
