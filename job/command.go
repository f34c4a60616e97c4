package job

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"time"

	"github.com/joblock/joblock/internal/pgroup"
)

// Command returns a job that runs cmd, once. A job may also call it as one of
// its steps, with its own context.
//
//   - If this process is killed, the command goes on holding the lock. Where
//     the lock cannot be inherited, the command is killed instead, with all that
//     it started; on Unix that needs /bin/sh, and adds a JOBLOCK_ variable to
//     the command's environment.
//   - The command has a process group of its own. When the context ends, the
//     group gets SIGTERM, and SIGKILL after [Grace]. The function returns when
//     the group is gone, with an error even if the command exited with 0. On
//     Linux the same goes for groups that its descendants have made, as
//     timeout(1) does, but not for daemons.
//   - After a normal end the lock is released, even if the command left a
//     daemon behind.
//   - An unset Stdout or Stderr is this process's own. In a terminal the command
//     runs in the foreground, with the terminal as an unset Stdin, and Ctrl-C
//     cancels the job.
//
// Make cmd with [exec.Command]: [exec.CommandContext] kills without grace.
// On Windows the group is a job object, which is ended at once, without grace.
func Command(cmd *exec.Cmd) func(context.Context) error {
	return func(ctx context.Context) error {
		switch {
		case cmd == nil:
			return errors.New("the command is nil")
		case cmd.Process != nil:
			return fmt.Errorf("command %s was already started; make a new exec.Cmd for each run", cmd.Path)
		}
		if err := runCommand(ctx, cmd); err != nil {
			return fmt.Errorf("command %s: %w", cmd.Path, err)
		}
		return nil
	}
}

func runCommand(ctx context.Context, cmd *exec.Cmd) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	patience, kill := context.WithCancel(context.Background())
	defer kill()

	// Runs can nest, and the command belongs to each.
	grace, tied := defaultGrace, false
	innermost := commandsOf(ctx)
	for c := innermost; c != nil; c = c.outer {
		if !c.enter() {
			return errors.New("its job has ended")
		}
		defer c.running.Done()
		defer context.AfterFunc(c.killed, func() { stop(context.Cause(c.killed)); kill() })()
		inherited, err := c.bequeath(cmd)
		if err != nil {
			return err
		}
		grace, tied = innermost.run.grace, tied || !inherited
	}
	if ctx.Err() != nil {
		return fmt.Errorf("not started: %w", context.Cause(ctx))
	}

	group, err := start(cmd, tied, grace)
	if err != nil {
		return err
	}
	defer group.Close()
	gone := make(chan struct{})
	spare := context.AfterFunc(ctx, func() {
		defer close(gone)
		defer time.AfterFunc(grace, kill).Stop()
		group.Stop(patience)
	})

	if err = cmd.Wait(); errors.Is(err, exec.ErrWaitDelay) {
		err = nil // it succeeded, and a daemon has its output
	}
	if group.Interrupted(cmd.ProcessState) {
		for c := innermost; c != nil; c = c.outer {
			c.run.cancel(signalError{os.Interrupt})
		}
		stop(signalError{os.Interrupt})
	}
	if spare() {
		return err
	}
	<-gone
	return because(context.Cause(ctx), err)
}

func start(cmd *exec.Cmd, tied bool, grace time.Duration) (*pgroup.Group, error) {
	if cmd.Stdout == nil {
		cmd.Stdout = os.Stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = os.Stderr
	}

	if cmd.WaitDelay == 0 {
		// Or a daemon that kept an output pipe would keep the lock too.
		cmd.WaitDelay = max(grace, time.Second)
	}
	if cmd.Dir != "" {
		// Start would blame the program for it.
		if _, err := os.Stat(cmd.Dir); err != nil {
			return nil, &startError{fmt.Errorf("working directory: %w", err), 126}
		}
	}

	group, err := pgroup.Start(cmd, tied)
	switch {
	case err == nil:
		return group, nil
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return nil, &startError{err, 127}
	}
	return nil, &startError{err, 126}
}

// startError is a command's failure to start, with the code a shell gives it.
type startError struct {
	error
	code int
}

func (e *startError) Unwrap() error { return e.error }
