//go:build linux

package soak

import (
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/joblock/joblock/internal/testing/testkit"
)

const (
	processes  = 8
	goroutines = 4
)

// witness is memory that all processes share. It owes nothing to file locks:
// each holder writes that it is inside and then reads the others' entries, so
// of two that overlap at least one sees the other.
type witness struct {
	seats [processes]struct {
		// A process of this generation or an earlier one has been sentenced to
		// kill -9, so what it leaves in inside means nothing.
		doomed atomic.Uint64
		inside [goroutines]atomic.Uint64 // generation<<1 | exclusive, or 0
	}
	acquisitions, overlaps atomic.Int64
	starved                atomic.Int64 // attempts that ran out of descriptors
}

func openWitness(path string) *witness {
	f := testkit.Must(os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600))
	defer f.Close()
	size := int(unsafe.Sizeof(witness{}))
	testkit.Check(f.Truncate(int64(size)))
	memory := testkit.Must(unix.Mmap(int(f.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
	return (*witness)(unsafe.Pointer(&memory[0]))
}

// visit counts an acquisition, and an overlap if there is one, around work.
func (w *witness) visit(seat, goroutine int, generation uint64, shared bool, work func()) {
	mine := &w.seats[seat].inside[goroutine]
	entry := generation << 1
	if !shared {
		entry |= 1
	}
	mine.Store(entry)
	defer mine.Store(0)
	w.acquisitions.Add(1)
	for s := range w.seats {
		for g := range w.seats[s].inside {
			other := &w.seats[s].inside[g]
			if theirs := other.Load(); other != mine && (theirs|entry)&1 == 1 && theirs>>1 > w.seats[s].doomed.Load() {
				w.overlaps.Add(1)
				return
			}
		}
	}
	work()
}

// holds reports whether the process at a seat is inside.
func (w *witness) holds(seat int, generation uint64) bool {
	for g := range w.seats[seat].inside {
		if w.seats[seat].inside[g].Load()>>1 == generation {
			return true
		}
	}
	return false
}
