package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/advice"
	"github.com/joblock/joblock/internal/cli"
	"github.com/joblock/joblock/internal/proctree"
	"github.com/joblock/joblock/job"
)

// lockCommands returns the commands that work on lock files and keep no record.
func lockCommands() []cli.Command {
	return []cli.Command{
		{Name: "flock", Arguments: "FILE COMMAND...", Summary: "run a command under a lock, as flock(1) does", Notes: flockNotes, Run: flock},
		{Name: "who", Arguments: "FILE|DIR...", Summary: "say who holds these locks, and since when", Notes: whoNotes, Run: who},
	}
}

const flockNotes = `It has the three forms of flock(1):

  joblock flock [OPTION...] FILE|DIR COMMAND [ARGUMENT...]
  joblock flock [OPTION...] FILE|DIR -c SCRIPT
  joblock flock [OPTION...] DESCRIPTOR

The lock is held until the command and the workers that it leaves behind have
ended. The last form locks a descriptor that the calling shell has open.
TIME is in seconds, as in 2.5, or has units, as in 1h30m.`

// The exit codes that flock(1) takes from sysexits.h.
const (
	flockCannotLock   = 65
	flockCannotOpen   = 66
	flockCannotRun    = 69
	flockNoResources  = 71
	flockCannotCreate = 73
)

func flock(line *cli.Line) error {
	a, err := parseFlock(line)
	if err != nil {
		return err
	}
	switch {
	case a.version:
		fmt.Println("joblock flock", moduleVersion())
		return nil
	case a.command == nil:
		return a.lockDescriptor()
	}

	locker := &flockLocker{Locker: a.locker(), args: a}
	job.Main(locker, func(ctx context.Context) error { return a.runCommand(ctx, locker.held) },
		job.Wait(a.wait), job.Limit(a.limit), job.Grace(a.grace), job.Overdue(a.overdue), job.SkipCode(int(a.conflictCode)),
		job.Logger(slog.New(slog.DiscardHandler)), job.Report(a.conclude))
	return nil
}

// lockDescriptor is the form without a command. The lock stays with the caller's
// descriptor when this process has gone.
func (a *flockArgs) lockDescriptor() error {
	start := time.Now()
	stop := a.announceWait(fmt.Sprint("descriptor ", a.descriptor), descriptorPath(a.descriptor))
	err := a.lockOpenFile(context.Background(), a.descriptor, a.wait)
	stop()
	switch {
	case errors.Is(err, joblock.ErrBusy):
		a.sayBusy()
		return &cli.ExitError{Code: int(a.conflictCode)}
	case err != nil:
		return &cli.ExitError{Code: codeForErrno(err, flockCannotLock), Err: fmt.Errorf("descriptor %d: %w", a.descriptor, err)}
	}
	a.sayAcquired(start)
	return nil
}

func (a *flockArgs) runCommand(ctx context.Context, held job.Held) error {
	if _, ok := os.LookupEnv("PATH"); !ok {
		os.Setenv("PATH", "/bin:/usr/bin") // where execvp(3) looks then
	}
	cmd := exec.Command(a.command[0], a.command[1:]...)
	if errors.Is(cmd.Err, exec.ErrDot) {
		cmd.Err = nil // the user has put the current directory in PATH
	}
	cmd.Stdin = os.Stdin
	if a.verbose {
		fmt.Println("joblock: executing", a.command[0])
	}
	if a.noFork {
		return &proctree.StartError{Err: fmt.Errorf("command %s: %w", cmd.Path, become(cmd, held))}
	}
	if a.close {
		ctx = proctree.FirstProcessOnly(ctx)
	}
	return job.Command(cmd)(ctx)
}

// conclude says what flock(1) would say of a result, and what it could not have
// met. Where flock(1) has another exit code than job.Main, it exits with that.
func (a *flockArgs) conclude(result job.Result) {
	var (
		busy      *job.BusyError
		unstarted *proctree.StartError
	)
	switch err := result.Err; {
	case result.Outcome == job.Skipped:
		a.sayBusy()
		if a.overdue > 0 && errors.As(err, &busy) && busy.SinceErr != nil {
			complain("%v, and --overdue cannot tell for how long: %v", err, busy.SinceErr)
		}
	case result.Outcome == job.Stuck:
		complain("%v, which is past --overdue %v", err, a.overdue)
	case errors.Is(err, proctree.ErrOwnLock):
		a.exitOnOwnLock(err)
	case result.Outcome == job.LockFailed:
		complain("%v", advice.Rephrase(err, flagSpellings))
		os.Exit(codeForErrno(err, flockCannotOpen))
	case result.Outcome == job.Failed && errors.As(err, &unstarted):
		complain("%v", err)
		os.Exit(codeForErrno(err, flockCannotRun))
	case result.Outcome == job.Canceled, result.Outcome == job.Failed && errors.As(err, new(*exec.ExitError)):
	case err != nil:
		complain("%v", err)
	}
	if result.ReleaseErr != nil {
		complain("%v", result.ReleaseErr)
	}
}

// exitOnOwnLock ends a call for a lock that its own caller holds. To flock(1) that
// is a busy lock like any other, and scripts use -n to test for it.
func (a *flockArgs) exitOnOwnLock(err error) {
	if a.wait == 0 {
		a.sayBusy()
	} else {
		complain("%v", err)
	}
	if a.wait == job.Forever {
		os.Exit(flockCannotCreate)
	}
	os.Exit(int(a.conflictCode))
}

var flagSpellings = map[advice.Option]string{advice.CreateDir: "--mkdir", advice.Fcntl: "--fcntl", advice.Perm: "chmod(1)"}

func codeForErrno(err error, otherwise int) int {
	var errno syscall.Errno
	errors.As(err, &errno)
	switch errno {
	case syscall.ENOMEM, syscall.EMFILE, syscall.ENFILE, syscall.ENOLCK:
		return flockNoResources
	case syscall.EROFS, syscall.ENOSPC:
		return flockCannotCreate
	}
	return otherwise
}

func (a *flockArgs) sayBusy() {
	if a.verbose && a.wait == 0 {
		complain("failed to get lock")
	} else if a.verbose {
		complain("timeout while waiting to get lock")
	}
}

func (a *flockArgs) sayAcquired(start time.Time) {
	if a.verbose {
		fmt.Printf("joblock: getting lock took %.6f seconds\n", time.Since(start).Seconds())
	}
}

// complain prints a line on standard error. It gives up after a second, so that a
// full pipe cannot put off the exit.
func complain(format string, args ...any) {
	written := make(chan struct{})
	go func() {
		defer close(written)
		fmt.Fprintln(os.Stderr, "joblock:", cli.Text(fmt.Sprintf(format, args...)))
	}()
	select {
	case <-written:
	case <-time.After(time.Second):
	}
}
