//go:build !unix

package job

import (
	"os"
	"syscall"
)

var (
	// stopSignals are the signals that cancel a job, with their numbers on Unix.
	stopSignals     = map[os.Signal]int{os.Interrupt: 2, syscall.SIGTERM: 15}
	keyboardSignals = []os.Signal{os.Interrupt}
	passedSignals   []os.Signal
)

func surviveBrokenPipes() {}
func dieOfInterrupt()     {}
