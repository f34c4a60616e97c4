//go:build unix

package proctree

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

// watchdog is a shell that kills a command if this process dies, which it learns
// from the end of a pipe. It is needed where a command cannot inherit the lock,
// and would otherwise run on beside the next holder.
type watchdog struct {
	cmd  *exec.Cmd
	pipe io.Writer
}

// watchScript reads what to kill, of which the last line counts. Where there is a
// /proc, it adds the processes that have the tag $1, those that have the marker
// pipe as descriptor $2, and the children of all these. It stops them as it goes,
// so that none can start another unseen, and kills them once no more turn up.
const watchScript = `
trap '' HUP INT QUIT TERM
while read -r line; do found=$line; done
[ -z "$found" ] || kill -s STOP -- $found
until [ "$found" = "${before-none}" ]; do
	before=$found
	parents=$(echo ${found:-none} | tr ' ' '|')
	for file in $(
		grep -lsF "$1" /proc/[0-9]*/environ
		grep -lsE "^PPid:.($parents)\$" /proc/[0-9]*/status
		for fd in /proc/[0-9]*/fd/$2; do [ "$fd" -ef /proc/$$/fd/3 ] && echo "$fd"; done
	); do
		pid=${file#/proc/} && pid=${pid%%/*}
		case " $found $$ " in
		*" $pid "*) ;;
		*) found="$found $pid" && kill -s STOP "$pid" ;;
		esac
	done
done
[ -z "$found" ] || kill -s KILL -- $found`

// startWatchdog starts a watchdog for a command that has not been started yet.
func startWatchdog(tag string, pipe marker) (*watchdog, error) {
	cmd := exec.Command("/bin/sh", "-c", watchScript, "watchdog", tag, strconv.Itoa(pipe.fd))
	cmd.Env = []string{"PATH=/usr/bin:/bin"}
	cmd.ExtraFiles = []*os.File{pipe.writer}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of what kills our group or the command
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	return &watchdog{cmd, input}, err
}

// watch names the command's first process, or its group if target is negative. A
// process is forgotten once it has exited, since its ID may go to another.
func (w *watchdog) watch(target int, exited <-chan struct{}) {
	_, _ = fmt.Fprintln(w.pipe, target) // fails only if someone has killed the watchdog
	if target > 0 {
		go func() {
			<-exited
			_, _ = fmt.Fprintln(w.pipe)
		}()
	}
}

// watched is the members of a command that has a watchdog.
type watched struct {
	members
	dog *watchdog
}

func (w watched) close() {
	_ = w.dog.cmd.Process.Kill()
	_ = w.dog.cmd.Wait()
	w.members.close()
}
