package ledger

import (
	"context"
	"errors"
	"io"
	"os/exec"
	"strings"
	"syscall"

	"github.com/joblock/joblock/job"
)

const (
	longestError  = 500  // bytes
	longestOutput = 4096 // bytes
	keptOutputs   = 5    // runs
)

// Output returns a writer for what the run that ctx belongs to prints. If the run
// ends badly, the last 4 KB are stored as its [Run.Output], and stay until five later
// runs have stored theirs. Outside a run it discards what it is given.
func Output(ctx context.Context) io.Writer {
	if run, ok := ctx.Value(runKey{}).(runValues); ok {
		return run.output
	}
	return io.Discard
}

// failure is what is stored of why a run ended badly.
type failure struct {
	mayHaveFinished bool
	exitCode        int
	signal          string
	text, output    string
}

func newFailure(result job.Result, output string) failure {
	f := failure{mayHaveFinished: result.MayHaveFinished, output: storable(output)}
	if result.Err != nil {
		text := result.Err.Error()
		f.text = storable(text[:min(len(text), longestError)])
	}
	if exited := new(exec.ExitError); errors.As(result.Err, &exited) && exited.ProcessState != nil {
		if status, ok := exited.Sys().(syscall.WaitStatus); ok && status.Signaled() {
			f.signal = status.Signal().String()
		} else {
			f.exitCode = exited.ExitCode()
		}
	}
	return f
}

// storable returns text as every back end can keep it, and no longer than it was.
func storable(text string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", "?"), "?")
}

func (f failure) hasText() bool { return f.text != "" || f.output != "" }

func (f failure) addTo(r *Run) {
	r.MayHaveFinished, r.ExitCode, r.Signal, r.Error, r.Output = f.mayHaveFinished, f.exitCode, f.signal, f.text, f.output
}

// dropOldOutput has a change erase the output of older runs, so that with one more only
// keptOutputs runs have theirs.
func (s *Store) dropOldOutput(ctx context.Context, c *change) {
	runs, _ := s.runs(ctx, c.on, allRuns) // storing the run's end matters more, and a later end can do this
	kept := 1
	for _, run := range runs {
		if run.Output != "" {
			if kept++; kept > keptOutputs {
				run.Output = ""
				c.put(run)
			}
		}
	}
}
