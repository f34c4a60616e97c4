//go:build !unix

package job

import (
	"os"
	"syscall"
)

// stopSignals are the signals that cancel a job, with their numbers on Unix.
var stopSignals = map[os.Signal]int{os.Interrupt: 2, syscall.SIGTERM: 15}
