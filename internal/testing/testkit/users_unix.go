//go:build unix

package testkit

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// Two users without privileges. They need no entry in /etc/passwd.
const (
	Nobody      = 65534
	SomeoneElse = 65533
)

// AsUser makes cmd, which Self returned, run as another user. It runs a copy of
// the test binary, since the go command's is in a private directory.
func AsUser(t testing.TB, uid uint32, cmd *exec.Cmd) *exec.Cmd {
	t.Helper()
	NeedRoot(t)
	program := filepath.Join(Dir(t), "test")
	if os.Link(cmd.Path, program) != nil {
		// Not by this process: a child that forked meanwhile would keep the copy
		// open for writing, and so keep it from running.
		require.NoError(t, exec.Command("cp", cmd.Path, program).Run())
	}
	require.NoError(t, os.Chmod(program, 0o755))
	if testing.CoverMode() != "" { // the user cannot write where the go command collects coverage
		counters := Dir(t)
		require.NoError(t, os.Chmod(counters, 0o777))
		cmd.Env = append(cmd.Environ(), "GOCOVERDIR="+counters)
	}
	cmd.Path, cmd.Args[0], cmd.Dir = program, program, "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
	return cmd
}
