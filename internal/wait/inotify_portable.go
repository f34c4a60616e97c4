//go:build !linux || joblock_portable

package wait

// A subscription delivers the events of one Interest, on Linux.
type subscription struct {
	interest Interest
	events   chan string
}

func subscribe(Interest) *subscription { return nil }

func (*subscription) current() bool { return false }

func (*subscription) cancel() {}
