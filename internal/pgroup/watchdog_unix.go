//go:build unix

package pgroup

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os/exec"
	"syscall"
)

// watchdog is a process that kills a group if this one dies, which it learns
// from the end of a pipe.
type watchdog struct {
	cmd  *exec.Cmd
	pipe io.Writer
}

// watchScript is told the group only once the command runs, and may have
// children already. So it also kills whatever has the command's tag in its
// environment, where /proc shows that; this reaches other groups too.
const watchScript = `
trap '' HUP INT QUIT TERM
read -r group && read -r _
[ -z "$group" ] || kill -s KILL -- "-$group"
for _ in 1 2 3 4 5 6 7 8; do
	for found in $(grep -lsF "$1" /proc/[0-9]*/environ); do
		found=${found#/proc/}
		kill -s KILL "${found%/*}"
	done
done`

// startWatchdog starts a watchdog for ward, which has not been started yet.
func startWatchdog(ward *exec.Cmd) (*watchdog, error) {
	tag := fmt.Sprintf("JOBLOCK_%016X=1", rand.Uint64())
	ward.Env = append(ward.Environ(), tag)
	cmd := exec.Command("/bin/sh", "-c", watchScript, "joblock-watchdog", tag)
	cmd.Env = []string{"PATH=/usr/bin:/bin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // what kills our group must spare it
	pipe, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		// Not %w: a missing shell must not pass for a missing command.
		return nil, fmt.Errorf("cannot start the watchdog that ties the command to this process: %v", err) //nolint:errorlint // see above
	}
	return &watchdog{cmd, pipe}, nil
}

func (w *watchdog) watch(group int) {
	if w != nil {
		_, _ = fmt.Fprintln(w.pipe, group) // fails only if someone killed it
	}
}

func (w *watchdog) dismiss() {
	_ = w.cmd.Process.Kill()
	_ = w.cmd.Wait()
}
