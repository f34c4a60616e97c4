package proc

import (
	"math"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Lock is a granted lock, from /proc/locks or from a descriptor's fdinfo.
type Lock struct {
	Inode
	Fcntl      bool // a POSIX or OFD record lock, not a flock
	Shared     bool
	PID        int   // who took it, dead or alive; -1 for an OFD lock
	Start, End int64 // the first and the last byte
}

// parseLock reads what follows the number in a line like
//
//	1: FLOCK  ADVISORY  WRITE 4321 fd:01:131090 0 EOF
//
// It reports false for a lease, and for a waiter, which has "->" after the number.
func parseLock(text string) (Lock, bool) {
	f := strings.Fields(text)
	if len(f) != 7 || (f[0] != "FLOCK" && f[0] != "POSIX" && f[0] != "OFDLCK") {
		return Lock{}, false
	}
	l := Lock{Fcntl: f[0] != "FLOCK", Shared: f[2] == "READ", End: math.MaxInt64}
	l.PID, _ = strconv.Atoi(f[3])
	if colon := strings.LastIndexByte(f[4], ':'); colon >= 0 {
		l.Dev = device(f[4][:colon], 16)
		l.Ino, _ = strconv.ParseUint(f[4][colon+1:], 10, 64)
	}
	l.Start, _ = strconv.ParseInt(f[5], 10, 64)
	if f[6] != "EOF" {
		l.End, _ = strconv.ParseInt(f[6], 10, 64)
	}
	return l, true
}

// parseFDInfo reads /proc/PID/fdinfo/FD.
func parseFDInfo(fd int, text string) Descriptor {
	offset, _ := strconv.ParseInt(field(text, "pos"), 10, 64)
	flags, _ := strconv.ParseInt(field(text, "flags"), 8, 64)
	d := Descriptor{FD: fd, Offset: offset, Inheritable: flags&unix.O_CLOEXEC == 0}
	for line := range strings.Lines(text) {
		if line, isLock := strings.CutPrefix(line, "lock:"); isLock {
			_, line, _ = strings.Cut(line, ":")
			if l, ok := parseLock(line); ok {
				d.Locks = append(d.Locks, l)
			}
		}
	}
	return d
}
