package proc

import (
	"math"
	"strconv"
	"strings"
)

// Lock is a granted lock, from /proc/locks or from a descriptor's fdinfo.
type Lock struct {
	Inode
	Fcntl      bool // a POSIX or OFD record lock, not a flock
	Shared     bool
	PID        int   // who took it, dead or alive; -1 for an OFD lock
	Start, End int64 // the first and the last byte
}

// Locks returns the kernel's table of locks. The kernel hands it out a page at
// a time, so a long table that is changing can miss a line: steady reports
// that this was not the case.
func Locks() (locks []Lock, steady bool, err error) {
	text, pieces, err := read("/proc/locks")
	if err != nil || pieces <= 1 {
		return parseLocks(text, ""), err == nil, err
	}
	again, _, err := read("/proc/locks")
	return parseLocks(again, ""), again == text, err
}

// parseLocks reads the lines that start with prefix and go on like
//
//	1: FLOCK  ADVISORY  WRITE 4321 fd:01:131090 0 EOF
//
// It passes over leases, and over waiters, which have "->" after the number.
func parseLocks(text, prefix string) (locks []Lock) {
	for line := range strings.Lines(text) {
		line, ok := strings.CutPrefix(line, prefix)
		if !ok {
			continue
		}
		f := strings.Fields(line)
		if len(f) != 8 || (f[1] != "FLOCK" && f[1] != "POSIX" && f[1] != "OFDLCK") {
			continue
		}
		l := Lock{Fcntl: f[1] != "FLOCK", Shared: f[3] == "READ", End: math.MaxInt64}
		l.PID, _ = strconv.Atoi(f[4])
		if colon := strings.LastIndexByte(f[5], ':'); colon >= 0 {
			l.Dev = device(f[5][:colon], 16)
			l.Ino, _ = strconv.ParseUint(f[5][colon+1:], 10, 64)
		}
		l.Start, _ = strconv.ParseInt(f[6], 10, 64)
		if f[7] != "EOF" {
			l.End, _ = strconv.ParseInt(f[7], 10, 64)
		}
		locks = append(locks, l)
	}
	return locks
}
