// Package proctree runs a command together with all the processes that it
// starts, so that they can be waited for and stopped as one.
//
// The process that is started is the command's first process. A worker is any
// other process of the command. A daemon is a process that has left the session;
// it is no longer part of the command once its parent has gone.
//
// On Linux the command stays in this process's group, so that a terminal, a shell
// and a supervisor treat the two as one job, and its processes are looked up in
// /proc when they are needed. Without /proc it gets a process group of its own if
// there is no terminal. On Windows it gets a job object.
//
// A group of its own would cost it the terminal's signals and input, and let it survive a
// supervisor that kills our group. Nor is this process a subreaper: that knows its orphans
// only while it lives, and they have to be found afterwards too.
//
// A command is killed if this process dies: on Unix by its watchdog, and on Windows
// by the end of the job object.
package proctree

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"time"
)

// pause is the longest time between two looks at a process that is waited for.
const pause = 25 * time.Millisecond

// Options say how a command is started.
type Options struct {
	// Inherit makes a process that is about to start a holder of the command's locks.
	Inherit func(*exec.Cmd) error
	// Locks identifies the locks that stay held until the command has ended; see [Within].
	Locks []string
}

// Tree is a started command. Only Signal may be called from several goroutines.
type Tree struct {
	cmd     *exec.Cmd
	members started
	streams *streams

	exited  chan struct{} // closed when the first process has been waited for
	waitErr error         // set before exited is closed

	terminated map[identity]bool // the processes that were sent SIGTERM
}

// members is one system's way to find and signal the processes of a command.
type members interface {
	// workers returns the live processes, apart from daemons. It is called only
	// after the first process has ended.
	workers() []process
	// all also returns those that have left the session but whose parent is part
	// of the command, as under sudo(8).
	all() []process
	// await waits for about one pause at most, and reports whether p has ended or
	// has changed its session.
	await(p process) bool
	terminate(p process)
	kill(p process)
	// hearsInterrupt reports whether a Ctrl-C for this process reaches the command.
	hearsInterrupt() bool
}

// started is the members of a command that has started.
type started interface {
	members
	hurrySignals()   // see [Tree.HurrySignals]
	signalled() bool // see [Tree.Signalled]
	close()          // lets go of them
}

// process is one process of a command, or all of them where the system has a
// handle for the whole.
type process struct {
	identity
	handling      //nolint:nolintlint,unused // it is empty except on Linux
	orphan   bool // it is a worker whose parent has gone
	deaf     bool // Ctrl-C does not reach it, or it ignores that

	// unseen makes it stand for whatever has the marker pipe, since the search has failed.
	unseen bool //nolint:nolintlint,unused // Windows needs no search
}

// Start starts cmd. An error is a [*StartError]. Call [Tree.Finish] at the end.
func Start(cmd *exec.Cmd, options Options) (*Tree, error) {
	if cmd.Dir != "" {
		// Start would blame the program for it.
		if _, err := os.Stat(cmd.Dir); err != nil {
			return nil, &StartError{Op: "working directory", Err: err}
		}
	}
	// The caller may look at its own streams afterwards.
	defer func(in io.Reader, out, errs io.Writer) { cmd.Stdin, cmd.Stdout, cmd.Stderr = in, out, errs }(cmd.Stdin, cmd.Stdout, cmd.Stderr)
	streams, err := connect(cmd)
	if err != nil {
		return nil, &StartError{Op: "pipe", Err: err}
	}
	t := &Tree{cmd: cmd, streams: streams, exited: make(chan struct{}), terminated: map[identity]bool{}}
	t.members, err = start(cmd, options, t.exited)
	streams.closeTheirs()
	if err != nil {
		streams.close()
		return nil, err
	}
	streams.start()
	go func() {
		defer close(t.exited)
		reapUntil(cmd.Process.Pid)
		t.waitErr = cmd.Wait()
	}()
	return t, nil
}

// Exited returns a channel that is closed when the first process has ended.
func (t *Tree) Exited() <-chan struct{} { return t.exited }

// FatalSignal returns the signal that the first process has died of, or nil.
func (t *Tree) FatalSignal() os.Signal {
	if !isClosed(t.exited) || t.cmd.ProcessState == nil {
		return nil
	}
	return fatalSignal(t.cmd.ProcessState)
}

// Signal sends a signal to the first process, unless that has ended.
func (t *Tree) Signal(signal os.Signal) { _ = t.cmd.Process.Signal(signal) }

// HurrySignals hands package os/signal the signals that are on their way to this process.
// It can miss one, which [Tree.Signalled] then reports if it went to the whole group.
func (t *Tree) HurrySignals() { t.members.hurrySignals() }

// Signalled reports whether the command's witness has seen a signal that asks this process's
// group to stop. Call it once, when the command has ended. There is no witness without
// /bin/sh, or where [Tree.HurrySignals] is known to miss nothing.
func (t *Tree) Signalled() bool { return t.members.signalled() }

// AwaitWorkers waits until the workers that the first process has left behind
// have ended, or until ctx does.
func (t *Tree) AwaitWorkers(ctx context.Context) {
	for ctx.Err() == nil {
		workers := t.members.workers()
		if len(workers) == 0 {
			return
		}
		for _, p := range workers {
			for ctx.Err() == nil && !t.await(p) {
				continue
			}
		}
	}
}

// AwaitInterrupted lets the command act on a Ctrl-C, until it has ended or ctx
// does. Only the orphans that cannot have heard it get SIGTERM, such as those
// that a script started with &.
func (t *Tree) AwaitInterrupted(ctx context.Context) {
	if t.members.hearsInterrupt() {
		t.drain(ctx, func(p process) bool { return p.orphan && p.deaf })
	}
}

// Stop sends SIGTERM to the command's processes, and SIGKILL once grace has
// ended. It returns when none of them is left.
func (t *Tree) Stop(grace context.Context) {
	for _, p := range t.members.all() {
		t.terminate(p)
	}
	// A process that starts from now on may be doing its parent's clean-up, so it
	// is left alone for as long as the parent lives.
	t.drain(grace, func(p process) bool { return p.orphan })
	for left := t.members.all(); len(left) > 0; left = t.members.all() {
		// The youngest go first, so that a runner among them keeps its lock to the last.
		for _, p := range slices.Backward(left) {
			t.members.kill(p)
		}
		t.awaitSome(context.Background(), left)
	}
	<-t.exited
}

// drain waits until no process is left or ctx ends. Meanwhile it terminates the
// processes that are due.
func (t *Tree) drain(ctx context.Context, due func(process) bool) {
	for ctx.Err() == nil {
		left := t.members.all()
		if len(left) == 0 {
			return
		}
		for _, p := range left {
			if due(p) {
				t.terminate(p)
			}
		}
		t.awaitSome(ctx, left)
	}
}

// awaitSome waits until the processes have ended, or until it is time to look for
// new ones. That is later if they are many, since a search then costs more.
func (t *Tree) awaitSome(ctx context.Context, left []process) {
	pauses := 1 + len(left)/50
	for len(left) > 0 && pauses > 0 && ctx.Err() == nil {
		if t.await(left[0]) {
			left = left[1:]
		} else {
			pauses--
		}
	}
}

func (t *Tree) await(p process) bool {
	ended := t.members.await(p)
	if isClosed(t.exited) {
		reap()
	}
	return ended
}

// terminate sends SIGTERM to a process that has not had it yet.
func (t *Tree) terminate(p process) {
	if !t.terminated[p.identity] {
		t.terminated[p.identity] = true
		t.members.terminate(p)
	}
}

// Finish lets go of a command that has ended, and waits until its output has been
// delivered or ctx ends. It returns the failures of the first process and of the
// command's input and output.
func (t *Tree) Finish(ctx context.Context) error {
	t.members.close()
	err := t.streams.finish(ctx)
	if err != nil && t.waitErr != nil {
		return fmt.Errorf("%w (%w)", t.waitErr, err)
	}
	return cmp.Or(t.waitErr, err)
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
