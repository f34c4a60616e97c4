package job

import (
	"os"
	"sync"
)

// commandSet is the calls of Command within one run. The zero value is empty.
type commandSet struct {
	mu      sync.Mutex                // guards the rest
	running map[chan<- os.Signal]bool // each by the channel for its signals; nil until the first
	empty   chan struct{}             // nil until close, and closed when nothing runs after that
}

// add counts a command as running, unless it is too late to start one.
func (c *commandSet) add(signals chan<- os.Signal) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.empty != nil {
		return false
	}
	if c.running == nil {
		c.running = map[chan<- os.Signal]bool{}
	}
	c.running[signals] = true
	return true
}

func (c *commandSet) remove(signals chan<- os.Signal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if delete(c.running, signals); c.empty != nil && len(c.running) == 0 {
		close(c.empty)
	}
}

// used reports whether there has been a command.
func (c *commandSet) used() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.running != nil
}

// signal passes a signal on to the commands that run.
func (c *commandSet) signal(signal os.Signal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for signals := range c.running {
		select {
		case signals <- signal:
		default: // it is being stopped
		}
	}
}

// close lets no more commands start. It returns a channel that is closed once
// those that run have ended.
func (c *commandSet) close() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.empty == nil {
		if c.empty = make(chan struct{}); len(c.running) == 0 {
			close(c.empty)
		}
	}
	return c.empty
}
