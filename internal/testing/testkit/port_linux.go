package testkit

import (
	"fmt"
	"math/rand/v2"

	"golang.org/x/sys/unix"
)

// FreePort returns a loopback port that nothing listens on, and that stays free for as
// long as this process lives, also while a test's server restarts.
//
// Asking the kernel for one would not do: it could then give the same port to another test,
// or to the near end of a connection. So the port is below the kernel's range, and is
// reserved among tests by a socket that is named after it and never closed.
func FreePort() int {
	for {
		port := 20000 + rand.N(12000)
		reservation := Must(unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
		if unix.Bind(reservation, &unix.SockaddrUnix{Name: fmt.Sprint("@joblock-test-port-", port)}) == nil && !listening(port) {
			return port
		}
		Check(unix.Close(reservation))
	}
}

// listening reports whether another program has a port. It binds without listening, since
// a child between fork and exec could keep a listener open after its close.
func listening(port int) bool {
	fd := Must(unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
	defer unix.Close(fd)
	Check(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
	return unix.Bind(fd, &unix.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}) != nil
}
