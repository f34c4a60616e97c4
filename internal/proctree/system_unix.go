//go:build unix

package proctree

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// InForeground reports whether this process would get a terminal's Ctrl-C.
func InForeground() bool {
	terminal, err := openTerminal()
	if err != nil {
		return false
	}
	defer unix.Close(terminal)
	foreground, err := foregroundGroup(terminal)
	ours, _ := unix.Getpgid(0)
	return err == nil && foreground == ours
}

func hasTerminal() bool {
	terminal, err := openTerminal()
	if err == nil {
		_ = unix.Close(terminal)
	}
	return err == nil
}

func openTerminal() (int, error) {
	return unix.Open("/dev/tty", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
}

func stdinIsTerminal() bool {
	_, err := foregroundGroup(0)
	return err == nil
}

// ExitCode returns a process's status as a shell gives it.
func ExitCode(state *os.ProcessState) int {
	if signal, ok := fatalSignal(state).(syscall.Signal); ok {
		return 128 + int(signal)
	}
	return state.ExitCode()
}

func fatalSignal(state *os.ProcessState) os.Signal {
	if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
		return status.Signal()
	}
	return nil
}

// buffered returns what is in a pipe now. It reads once, so that a daemon that
// goes on writing cannot keep it busy.
func buffered(pipe *os.File) []byte {
	const largestPipe = 1 << 20 // what Linux lets a process ask for
	var data []byte
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			// Most pipes are empty by now, and need no buffer.
			var first [1]byte
			if n, _ := unix.Read(int(fd), first[:]); n == 1 {
				data = append(make([]byte, 0, largestPipe), first[0])
				n, _ = unix.Read(int(fd), data[1:cap(data)])
				data = data[:1+max(n, 0)]
			}
		})
	}
	return data
}
