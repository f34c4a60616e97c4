package proctree

import (
	"errors"
	"io/fs"
	"os/exec"
)

// StartError is why a command could not be started.
type StartError struct {
	Op  string // the preparation that failed; empty if the program itself did
	Err error
}

func (e *StartError) Error() string {
	if e.Op == "" {
		return e.Err.Error()
	}
	return e.Op + ": " + e.Err.Error()
}

func (e *StartError) Unwrap() error { return e.Err }

// ExitCode returns what a shell would: 127 for a missing program, and else 126.
func (e *StartError) ExitCode() int {
	if e.Op == "" && (errors.Is(e.Err, exec.ErrNotFound) || errors.Is(e.Err, fs.ErrNotExist)) {
		return 127
	}
	return 126
}

// ErrOwnLock is wrapped by the error for a lock that is held on behalf of the very
// process that asks for it, so that no wait could ever get it.
var ErrOwnLock = errors.New("it can never take it")
