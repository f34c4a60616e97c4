package job

import (
	"context"
	"errors"
	"os/exec"
	"sync"
)

// commands are the calls of Command within one run. They find it through the
// job's context.
type commands struct {
	run   *run
	outer *commands // of the run that this one is nested in, if any

	killed context.Context // ends when no more grace is to be given
	kill   context.CancelCauseFunc

	mu      sync.Mutex
	entered bool // guarded by mu
	closed  bool // guarded by mu
	running sync.WaitGroup
}

type commandsKey struct{}

func commandsOf(ctx context.Context) *commands {
	c, _ := ctx.Value(commandsKey{}).(*commands)
	return c
}

func (c *commands) init(ctx context.Context, r *run) {
	c.run, c.outer = r, commandsOf(ctx)
	c.killed, c.kill = context.WithCancelCause(context.Background())
}

// enter counts a command as running, unless it is too late to start one.
func (c *commands) enter() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || c.killed.Err() != nil {
		return false
	}
	c.entered = true
	c.running.Add(1)
	return true
}

// used reports whether there has been a command.
func (c *commands) used() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.entered
}

// wait lets no more commands start, and waits for those that run.
func (c *commands) wait() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.running.Wait()
}

// bequeath has cmd inherit the run's lock, if that can be done.
func (c *commands) bequeath(cmd *exec.Cmd) (inherited bool, err error) {
	inheritor, ok := c.run.held.(Inheritor)
	if !ok {
		return false, nil
	}
	if err = inheritor.Inherit(cmd); errors.Is(err, errors.ErrUnsupported) {
		return false, nil
	}
	return err == nil, err
}
