package proc

import (
	"io"
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// window is how many bytes of the table are read at once. The kernel fills up
	// to a page while nothing changes; staying below that leaves room for the last
	// lock's lines, so that a shorter read means the end of the table.
	window = 3072
	// tableAttempts bounds the readings of a table that changes wildly.
	tableAttempts = 60

	// confirmations is how many whole readings of a long table must lack a lock before it
	// counts as absent. One can miss it: a lock that is released and taken again reads as
	// before, so it can make two windows seem to meet although there is a gap between them.
	confirmations = 3

	// fewLines always fit in one window, which the kernel fills while nothing changes.
	fewLines = 25
)

// Locks returns the kernel's table of locks. The function found says whether a reading
// has what the caller looks for. If it has not, and whole is true, no such lock was held
// throughout the call.
func Locks(found func([]Lock) bool) (locks []Lock, whole bool, err error) {
	return listed(readTable, "", found)
}

// Requests returns the locks that processes are asleep waiting for. If whole is true,
// it has every request that was asleep throughout the call.
func Requests() (requests []Lock, whole bool, err error) {
	return listed(readTable, "->", func([]Lock) bool { return false })
}

// ManyLocks reports whether the table has more than about a thousand lines.
func ManyLocks() bool {
	fd, err := unix.Open("/proc/locks", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	_, err = io.CopyN(io.Discard, fdReader(fd), 64<<10)
	return err == nil
}

// listed returns the locks on the table's lines that start with prefix.
func listed(read func() ([]tableLine, bool, error), prefix string, found func([]Lock) bool) ([]Lock, bool, error) {
	var locks []Lock
	for attempt, wholes := 0, 0; attempt < tableAttempts; attempt++ {
		lines, whole, err := read()
		if err != nil {
			return nil, false, err
		}
		if locks = locksIn(lines, prefix); !whole {
			continue
		}
		if wholes++; wholes == confirmations || len(lines) <= fewLines || found(locks) {
			return locks, true, nil
		}
	}
	return locks, false, nil
}

func locksIn(lines []tableLine, prefix string) (locks []Lock) {
	for _, line := range lines {
		if text, wanted := strings.CutPrefix(strings.TrimLeft(line.text, " "), prefix); wanted {
			if l, ok := parseLock(text); ok {
				locks = append(locks, l)
			}
		}
	}
	return locks
}

// A tableLine is a line of /proc/locks, split at its first colon.
type tableLine struct{ number, text string }

func readTable() (lines []tableLine, whole bool, err error) {
	var readers [2]io.Reader
	for i := range readers {
		fd, err := unix.Open("/proc/locks", unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return nil, false, &fs.PathError{Op: "open", Path: "/proc/locks", Err: err}
		}
		defer unix.Close(fd)
		readers[i] = fdReader(fd)
	}
	return stitch(readers)
}

// stitch reads a list that changes between reads.
//
// Each read goes on from a line number, so when earlier locks end, later ones
// slip past the reader. Therefore two readers take turns, half a window apart.
// Locks keep their order, so nothing can hide between two windows that have a
// line in common.
func stitch(readers [2]io.Reader) (lines []tableLine, whole bool, err error) {
	var previous []tableLine
	buffer := make([]byte, window)
	whole = true
	for turn := 0; ; turn++ {
		if turn == 1 {
			_, _ = io.ReadFull(readers[1], buffer[:window/2]) // the next read meets any error again
		}
		n, err := io.ReadFull(readers[turn%2], buffer)
		last := err == io.EOF || err == io.ErrUnexpectedEOF
		if err != nil && !last {
			return nil, false, &fs.PathError{Op: "read", Path: "/proc/locks", Err: err}
		}
		text := string(buffer[:n])
		if turn > 0 {
			_, text, _ = strings.Cut(text, "\n") // the rest of a line that the other reader has whole
		}
		current := splitLines(text)
		added, overlaps := beyond(previous, current)
		lines, whole, previous = append(lines, added...), whole && (overlaps || turn == 0), current
		if last {
			return lines, whole, nil
		}
	}
}

// splitLines returns the complete lines of text.
func splitLines(text string) (lines []tableLine) {
	for line := range strings.Lines(text) {
		if number, rest, _ := strings.Cut(line, ":"); strings.HasSuffix(rest, "\n") {
			lines = append(lines, tableLine{number, rest})
		}
	}
	return lines
}

// beyond returns the lines of a window that the previous one did not have, and
// whether the two have a line in common.
func beyond(previous, current []tableLine) (added []tableLine, overlaps bool) {
	common := -1 // in current, the last of previous's lines that is still there
	for i := len(previous) - 1; i >= 0 && common < 0; i-- {
		// Shared locks can read alike, so the same number is the better match.
		if common = slices.Index(current, previous[i]); common < 0 {
			common = indexOfText(current, previous[i].text)
		}
	}
	for i, line := range current {
		if i > common || indexOfText(previous, line.text) < 0 {
			added = append(added, line)
		}
	}
	return added, common >= 0
}

func indexOfText(lines []tableLine, text string) int {
	return slices.IndexFunc(lines, func(l tableLine) bool { return l.text == text })
}

// fdReader reads a descriptor without the set-up of an os.File.
type fdReader int

func (fd fdReader) Read(p []byte) (int, error) {
	n, err := unix.Read(int(fd), p)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return max(n, 0), err
}
