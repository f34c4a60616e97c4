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
	places     = 3 // under AtMost
)

// witness is memory that all processes share. It owes nothing to file locks:
// each holder writes that it is inside and then reads the others' entries, so
// of two that overlap at least one sees the other.
type witness struct {
	seats [processes]struct {
		// A process of this generation or an earlier one has been sentenced to
		// kill -9, so what it leaves in inside means nothing.
		doomed atomic.Uint64
		inside [goroutines]atomic.Uint64 // an entry, or 0
	}
	acquisitions, overlaps atomic.Int64
	starved                atomic.Int64 // attempts that ran out of descriptors
	lost                   atomic.Int64 // locks that Refresh gave up
	full                   atomic.Int64 // times that every place under AtMost was in use
}

func openWitness(path string) *witness {
	f := testkit.Must(os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600))
	defer f.Close()
	size := int(unsafe.Sizeof(witness{}))
	testkit.Check(f.Truncate(int64(size)))
	memory := testkit.Must(unix.Mmap(int(f.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
	return (*witness)(unsafe.Pointer(&memory[0]))
}

// An entry says that a goroutine is inside. It has the number of the acquisition,
// the generation of the process, and in the lowest bit whether it is exclusive.
type entry uint64

func (e entry) generation() uint64 { return uint64(uint32(e)) >> 1 }
func (e entry) exclusive() bool    { return e&1 == 1 }

// visit counts an acquisition, and an overlap if there is one, around work. Up to
// capacity holders that are not exclusive may be inside together.
func (w *witness) visit(seat, goroutine int, generation uint64, capacity int, work func()) {
	own := entry(uint64(w.acquisitions.Add(1))<<32 | generation<<1)
	if capacity == 1 {
		own |= 1
	}
	mine := &w.seats[seat].inside[goroutine]
	mine.Store(uint64(own))
	defer mine.Store(0)

	var seen [processes][goroutines]entry
	for s := range seen {
		for g := range seen[s] {
			seen[s][g] = entry(w.seats[s].inside[g].Load())
		}
	}
	// Those who are still there at a second look were all inside at one moment.
	together, clash := 0, false
	for s := range seen {
		for g, e := range seen[s] {
			stayed := e == entry(w.seats[s].inside[g].Load())
			if e.generation() <= w.seats[s].doomed.Load() && e != own {
				continue
			}
			if clash = clash || (e != own && (e | own).exclusive()); stayed {
				together++
			}
		}
	}
	if clash || together > capacity {
		w.overlaps.Add(1)
	} else if together == places {
		w.full.Add(1)
	}
	work()
}

// holds reports whether the process at a seat is inside.
func (w *witness) holds(seat int, generation uint64) bool {
	for g := range w.seats[seat].inside {
		if entry(w.seats[seat].inside[g].Load()).generation() == generation {
			return true
		}
	}
	return false
}
