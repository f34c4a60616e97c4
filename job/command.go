package job

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/joblock/joblock/internal/proctree"
	"github.com/joblock/joblock/internal/wait"
)

// Command returns a job that runs cmd, once. A job may also call it as one of
// its steps, with its own context. A terminal, a pipeline or a calling script
// sees the command as it would under flock(1).
//
//   - The command has ended when its first process and all the workers that it
//     left behind have. If the first process dies of a signal, the workers are
//     stopped. A daemon, which is a process that has left the session as
//     setsid(1) does, is not waited for and does not keep the lock.
//   - When the context ends, the command's processes get SIGTERM, and SIGKILL
//     after [Grace]. The function returns when they are gone, with an error even
//     if the command exited with 0. After a Ctrl-C, which reaches the command by
//     itself, it gets its grace first.
//   - If this process dies, the command's processes are killed, and a file lock is
//     held until they are gone. On Unix a /bin/sh does that, which runs beside the
//     command. The command itself gets no descriptor of the lock.
//   - An unset Stdout or Stderr is this process's own, and so is an unset Stdin if
//     that is a terminal. A writer gets all that the command wrote, or the
//     function returns an error.
//   - On Unix, the command's environment gets a JOBLOCK_COMMAND_ variable, and sh
//     runs a script that has no #! line.
//
// Make cmd with [exec.Command]: [exec.CommandContext] kills without grace.
//
// On Unix systems other than Linux, the command has a process group of its own if
// there is no terminal, and in a terminal only its first process is waited for and
// stopped. On Windows it has a job object, which is ended without grace and which no
// process can leave.
func Command(cmd *exec.Cmd) func(context.Context) error { return commandJob(cmd, lastWorker) }

// FirstProcess is like [Command], but the job ends with the command's first
// process, as under flock --close. What that leaves running is neither waited for
// nor stopped, and runs without the lock.
func FirstProcess(cmd *exec.Cmd) func(context.Context) error { return commandJob(cmd, firstProcess) }

// An ending is the process with which a command ends by itself.
type ending int

const (
	lastWorker ending = iota
	firstProcess
)

func commandJob(cmd *exec.Cmd, endsWith ending) func(context.Context) error {
	return func(ctx context.Context) error {
		switch {
		case cmd == nil:
			return errors.New("the command is nil")
		case cmd.Process != nil:
			return fmt.Errorf("command %s was already started; make a new exec.Cmd for each run", cmd.Path)
		}
		if err := runCommand(ctx, cmd, endsWith); err != nil {
			return fmt.Errorf("command %s: %w", cmd.Path, err)
		}
		return nil
	}
}

// command is one call of the function that Command returns.
type command struct {
	endsWith ending
	ctx      context.Context // ends when the command is to stop
	killed   context.Context // ends when it gets no more grace
	kill     func()
	grace    time.Duration
	signals  chan os.Signal // to be passed on
}

func runCommand(ctx context.Context, cmd *exec.Cmd, endsWith ending) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	c := &command{endsWith: endsWith, ctx: ctx, grace: defaultGrace, signals: make(chan os.Signal, 8)}
	c.killed, c.kill = context.WithCancel(context.Background())
	defer c.kill()
	if s := supervisorOf(ctx); s != nil {
		c.grace = s.grace
	}

	// Runs can nest, and the command belongs to each.
	var runs []*supervisor
	for s := supervisorOf(ctx); s != nil; s = s.outer {
		if s.killed.Err() != nil || !s.commands.add(c.signals) {
			return errors.New("its job has ended")
		}
		defer s.commands.remove(c.signals)
		defer context.AfterFunc(s.killed, func() { cancel(context.Cause(s.killed)); c.kill() })()
		runs = append(runs, s)
	}
	options := proctree.Options{Inherit: func(heir *exec.Cmd) error { return inherit(runs, heir) }}
	for _, s := range runs {
		if identity := identityOf(s.ctx, s.locker); identity != "" && endsWith == lastWorker {
			options.Locks = append(options.Locks, identity)
		}
	}
	if ctx.Err() != nil {
		return fmt.Errorf("not started: %w", context.Cause(ctx))
	}

	tree, err := proctree.Start(cmd, options)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, c.killAfterGrace)()
	stopped := c.await(tree)
	if err = tree.Finish(c.killed); stopped && err == nil {
		return cleanExit{context.Cause(ctx)}
	} else if stopped {
		return because(context.Cause(ctx), err)
	}
	return err
}

// cleanExit is why a command was stopped that then exited with 0.
type cleanExit struct{ error }

func (e cleanExit) Unwrap() error { return e.error }

// inherit makes heir a holder of those of the runs' locks that can be inherited.
func inherit(runs []*supervisor, heir *exec.Cmd) error {
	for _, s := range runs {
		if inheritor, ok := s.held.(Inheritor); ok {
			if err := inheritor.Inherit(heir); err != nil && !errors.Is(err, errors.ErrUnsupported) {
				return err
			}
		}
	}
	return nil
}

// awaitSignal returns once a signal that reached the command has had its effect on
// the context, if that is to end it.
//
// A Ctrl-C reaches this process and the command together. The command may act on it
// and exit with 0 before the job's context has ended, and that must not pass for a
// success. So if a witness saw a signal, the program gets some time to end the context,
// whatever its own way to that is.
func (c *command) awaitSignal(tree *proctree.Tree) {
	for s := supervisorOf(c.ctx); s != nil; s = s.outer {
		if s.signals != nil {
			tree.HurrySignals()
			s.signals.flush()
		}
	}
	if tree.Signalled() {
		_ = wait.Sleep(c.ctx, lastMoment)
	}
}

// await returns when none of the command's processes is left. It reports whether
// they were stopped because the context ended.
func (c *command) await(tree *proctree.Tree) (stopped bool) {
	c.awaitFirst(tree)
	crashed := tree.FatalSignal() != nil
	if c.endsWith == lastWorker && !crashed {
		tree.AwaitWorkers(c.ctx)
	}
	if c.ctx.Err() == nil {
		c.awaitSignal(tree)
	}
	if c.ctx.Err() == nil {
		if c.endsWith == lastWorker && crashed {
			grace, cancel := context.WithTimeout(c.killed, c.grace)
			defer cancel()
			tree.Stop(grace)
		}
		return false
	}

	if wasInterrupted(c.ctx) {
		quiet, cancel := context.WithTimeout(c.killed, c.interruptGrace())
		defer cancel()
		tree.AwaitInterrupted(quiet)
	}
	tree.Stop(c.killed)
	return true
}

// awaitFirst passes signals on until the first process or the context has ended.
func (c *command) awaitFirst(tree *proctree.Tree) {
	for {
		select {
		case signal := <-c.signals:
			tree.Signal(signal)
		case <-tree.Exited():
			return
		case <-c.ctx.Done():
			return
		}
	}
}

// interruptGrace is how long the command is left alone after an interrupt. Away
// from a terminal the signal may have gone to this process alone, so half of the
// grace is kept for SIGTERM.
func (c *command) interruptGrace() time.Duration {
	if proctree.InForeground() {
		return c.grace
	}
	return c.grace / 2
}

func (c *command) killAfterGrace() {
	_ = wait.Sleep(c.killed, c.grace)
	c.kill()
}
