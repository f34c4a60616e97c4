//go:build !linux || joblock_portable

package guard

import (
	"time"

	"github.com/joblock/joblock/internal/sys"
)

// Guard never has a mark: it needs Linux's OFD locks.
type Guard struct{}

// Prepare does nothing.
func (*Guard) Prepare(string, sys.Kind) {}

// Mark does nothing.
func (*Guard) Mark(Names, []string, sys.Kind, time.Time) error { return nil }

// AnnounceWriter does nothing.
func (*Guard) AnnounceWriter(string, sys.Kind) error { return nil }

// YieldToWriter never yields.
func (*Guard) YieldToWriter(string, sys.Kind) error { return nil }

// Verify finds no mark.
func (*Guard) Verify([]string, sys.Kind) error { return nil }

// HasNameMark is false.
func (*Guard) HasNameMark() bool { return false }

// HasPathMark is false.
func (*Guard) HasPathMark() bool { return false }

// Descriptors is empty.
func (*Guard) Descriptors() []sys.FD { return nil }

// Unmark does nothing.
func (*Guard) Unmark() error { return nil }

// Close does nothing.
func (*Guard) Close() {}

// Held finds no mark.
func Held(string, sys.Kind) (bool, error) { return false, nil }
