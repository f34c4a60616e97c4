//go:build !unix && !windows

package pgroup

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
)

// Group cannot be had on this system.
type Group struct{}

// Start fails.
func Start(*exec.Cmd, bool) (*Group, error) {
	return nil, fmt.Errorf("this system has no process groups: %w", errors.ErrUnsupported)
}

// ExitCode returns a command's status.
func ExitCode(state *os.ProcessState) int { return state.ExitCode() }

func (*Group) Interrupted(*os.ProcessState) bool { return false }
func (*Group) Close()                            {}
func (*Group) terminate()                        {}
func (*Group) kill()                             {}
func (*Group) running() bool                     { return false }
