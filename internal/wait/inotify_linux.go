//go:build !joblock_portable

package wait

import (
	"bytes"
	"encoding/binary"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/joblock/joblock/internal/sys"
)

// linger is how long the inotify instance outlives its last subscription.
// Closing one takes the kernel over 10 ms, which no wait should have to sit through.
const linger = 50 * time.Millisecond

var masks = [...]uint32{
	itselfClosed:  unix.IN_CLOSE,
	entriesClosed: unix.IN_CLOSE,
	entryRemoved:  unix.IN_DELETE | unix.IN_MOVE | unix.IN_CLOSE_WRITE,
}

var (
	notifierMu sync.Mutex // guards shared, and all in it
	shared     *notifier  // nil while no wait needs one
)

// A notifier is the process's one inotify instance, which Go's poller reads.
type notifier struct {
	fd      int
	file    *os.File
	watches map[int][]*subscription // by the kernel's number for the watch
	closing *time.Timer             // set while there are no watches
}

// A subscription delivers the events of one Interest.
type subscription struct {
	interest Interest
	watched  sys.ID // what was at the interest's path when the watch was set
	notifier *notifier
	watch    int
	events   chan string // has the name in the oldest event that was not yet taken
}

// subscribe returns nil if inotify cannot be had, as when the user's limit is reached.
func subscribe(interest Interest) *subscription {
	s := &subscription{interest: interest, watched: interest.identify(), events: make(chan string, 1)}
	notifierMu.Lock()
	defer notifierMu.Unlock()
	if shared == nil {
		fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
		if err != nil {
			return nil
		}
		shared = &notifier{fd: fd, file: os.NewFile(uintptr(fd), "inotify"), watches: map[int][]*subscription{}}
		go shared.deliver()
	}
	defer shared.closeWhenIdle()
	watch, err := unix.InotifyAddWatch(shared.fd, interest.path, masks[interest.subject]|unix.IN_MASK_ADD)
	if err != nil {
		return nil
	}
	s.notifier, s.watch = shared, watch
	shared.watches[watch] = append(shared.watches[watch], s)
	return s
}

// identify returns what is at i's path, or zero if nothing is.
func (i Interest) identify() sys.ID {
	if i.file != (sys.ID{}) {
		return i.file
	}
	info, _ := sys.Stat(i.path)
	return info.ID
}

// current reports whether s still watches what is at its interest's path.
func (s *subscription) current() bool { return s.interest.identify() == s.watched }

func (s *subscription) cancel() {
	notifierMu.Lock()
	defer notifierMu.Unlock()
	n := s.notifier
	if n.watches[s.watch] = slices.DeleteFunc(n.watches[s.watch], func(other *subscription) bool { return other == s }); len(n.watches[s.watch]) == 0 {
		delete(n.watches, s.watch)
		_, _ = unix.InotifyRmWatch(n.fd, uint32(s.watch)) // fails if the file is gone
	}
	n.closeWhenIdle()
}

// closeWhenIdle sets or stops the timer that closes n. The caller has notifierMu.
func (n *notifier) closeWhenIdle() {
	if n.closing != nil {
		n.closing.Stop()
		n.closing = nil
	}
	if len(n.watches) > 0 {
		return
	}
	n.closing = time.AfterFunc(linger, func() {
		notifierMu.Lock()
		idle := shared == n && len(n.watches) == 0
		if idle {
			shared = nil
		}
		notifierMu.Unlock()
		if idle {
			_ = n.file.Close()
		}
	})
}

// deliver passes events on until n is closed.
func (n *notifier) deliver() {
	buffer := make([]byte, 16<<10)
	for {
		size, err := n.file.Read(buffer)
		if err != nil {
			return
		}
		notifierMu.Lock()
		for rest := buffer[:size]; len(rest) > 0; {
			// struct inotify_event: the watch, the mask, a cookie, a length, and a padded name.
			watch, mask := int(int32(binary.NativeEndian.Uint32(rest))), binary.NativeEndian.Uint32(rest[4:])
			end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(rest[12:]))
			n.announce(watch, mask, string(bytes.TrimRight(rest[unix.SizeofInotifyEvent:end], "\x00")))
			rest = rest[end:]
		}
		notifierMu.Unlock()
	}
}

func (n *notifier) announce(watch int, mask uint32, name string) {
	if mask&unix.IN_Q_OVERFLOW != 0 { // events were dropped: wake everyone
		for watch := range n.watches {
			n.announce(watch, unix.IN_IGNORED, "")
		}
	}
	for _, s := range n.watches[watch] {
		// IN_IGNORED says that the watched file is gone.
		if mask&unix.IN_IGNORED != 0 || (mask&masks[s.interest.subject] != 0 && s.interest.concerns(name)) {
			select {
			case s.events <- name:
			default:
			}
		}
	}
}

// concerns reports whether i is about the entry with this name. The empty name is
// the watched file or directory itself.
func (i Interest) concerns(name string) bool {
	if i.subject == entriesClosed {
		return strings.HasPrefix(name, i.name)
	}
	return name == i.name
}
