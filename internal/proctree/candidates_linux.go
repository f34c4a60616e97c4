package proctree

import (
	"iter"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/joblock/joblock/internal/proc"
)

const (
	// noWrapWithin is too short a time for process IDs to run through their whole
	// range and come back to where they were.
	noWrapWithin = 100 * time.Millisecond
	// fewIDs are quicker to try one by one than to list /proc.
	fewIDs = 256
	// relistings bounds a search on a machine where processes start without pause.
	relistings = 100
)

// candidates yields the other processes that may have started since first did,
// which was age ago. A process can fork and exit between a listing and the look at
// it, so the listing is repeated until it shows nothing new.
func candidates(first int, age time.Duration) iter.Seq[int] {
	return func(yield func(int) bool) {
		seen := map[int]bool{os.Getpid(): true}
		for range relistings {
			before := len(seen)
			for _, pid := range listFrom(first, age) {
				if !seen[pid] {
					if seen[pid] = true; isProcess(pid) && !yield(pid) {
						return
					}
				}
			}
			if len(seen) == before {
				return
			}
		}
	}
}

// listFrom returns IDs among which are those of all processes since first. The
// kernel gives IDs out in order, so after a short command there are only a few,
// however many other processes the machine has.
func listFrom(first int, age time.Duration) (pids []int) {
	last := proc.LastPID()
	if age > noWrapWithin || last < first || last-first > fewIDs {
		pids, _ = proc.PIDs(0)
		return pids
	}
	for pid := first; pid <= last; pid++ {
		pids = append(pids, pid)
	}
	return pids
}

// isProcess reports whether id is that of a process, and not of a thread or of nothing.
func isProcess(id int) bool { return unix.Tgkill(id, id, 0) != unix.ESRCH }
