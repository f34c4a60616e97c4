//go:build linux

package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/joblock/joblock/internal/testing/testkit"
)

// child is a second process that answers in lines.
type child struct {
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

func start(cmd *exec.Cmd) child {
	c := child{cmd, testkit.Must(cmd.StdinPipe()), bufio.NewReader(testkit.Must(cmd.StdoutPipe()))}
	cmd.Stderr = os.Stderr
	testkit.Check(cmd.Start())
	return c
}

func (c child) say() { testkit.Must(fmt.Fprintln(c.in, "go")) }

func (c child) line() string { return strings.TrimSpace(testkit.Must(c.out.ReadString('\n'))) }

func (c child) scan(values ...any) { testkit.Must(fmt.Sscan(c.line(), values...)) }

func (c child) stop() {
	_ = c.in.Close()
	testkit.Check(c.cmd.Wait())
}

// cpuTime is the processor time of this process so far.
func cpuTime() time.Duration {
	var now unix.Timespec
	testkit.Check(unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now))
	return time.Duration(now.Nano())
}

// nap sleeps for d. Go's own timers round up to a millisecond, which would put
// a release in step with a peer's polling.
func nap(d time.Duration) {
	left := unix.NsecToTimespec(int64(d))
	for unix.Nanosleep(&left, &left) == unix.EINTR {
		continue
	}
}
