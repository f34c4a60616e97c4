package job_test

import (
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock/internal/testing/testkit"
)

// withSignals runs cmd through env(1), which sets how signals start out.
func withSignals(cmd *exec.Cmd, settings ...string) *exec.Cmd {
	wrapped := exec.Command("env", append(settings, cmd.Args...)...)
	wrapped.Env = cmd.Env
	return wrapped
}

func TestSignalsCancelMain(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP} {
		path := testkit.Path(t)
		p := testkit.Start(t, withSignals(testkit.Self("obey", path), "--default-signal")).Expect("running")
		require.NoError(t, p.Process.Signal(signal))
		p.Expect("stopping")
		assert.False(t, isFree(path))
		p.Hangup()
		if code := p.Exit(); signal == syscall.SIGINT {
			assert.Equal(t, "signal: interrupt", p.ProcessState.String())
		} else {
			assert.Equal(t, 128+int(signal), code)
		}
	}
}

func TestMainLeavesIgnoredSignalsAlone(t *testing.T) {
	p := testkit.Start(t, withSignals(testkit.Self("obey", testkit.Path(t)), "--ignore-signal=HUP")).Expect("running")
	require.NoError(t, p.Process.Signal(syscall.SIGHUP))
	require.NoError(t, p.Process.Signal(syscall.SIGTERM))
	p.Expect("stopping").Hangup()
	assert.Equal(t, 128+int(syscall.SIGTERM), p.Exit())
}

func TestSignalEndsAStandby(t *testing.T) {
	needInspect(t)
	path := testkit.Path(t)
	testkit.Start(t, testkit.Self("obey", path)).Expect("running")
	standby := testkit.Start(t, testkit.Self("standby", path))
	testkit.AwaitSleepers(t, path, 1)
	require.NoError(t, standby.Process.Signal(syscall.SIGTERM))
	assert.Equal(t, 143, standby.Exit())
	standby.Expect("")
}
