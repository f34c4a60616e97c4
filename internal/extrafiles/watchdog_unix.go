//go:build unix

package extrafiles

import (
	"os/exec"
	"slices"
)

// WatchdogName is what the watchdog is called in a list of processes.
const WatchdogName = "lock-watchdog"

var watchdogArgs = []string{"/bin/sh", "-s", WatchdogName}

// Watchdog returns the shell that package proctree starts beside a command, to hold its
// locks if this process dies. It reads its script from its standard input.
func Watchdog() *exec.Cmd { return exec.Command(watchdogArgs[0], watchdogArgs[1:]...) }

// IsWatchdog reports whether cmd came from [Watchdog]. That shell runs only our own script,
// so it can be trusted with descriptors that a user's command must not have. It is known by
// its arguments, because it reaches a lock through any number of Inherit methods.
func IsWatchdog(cmd *exec.Cmd) bool { return slices.Equal(cmd.Args, watchdogArgs) }
