package job_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock/dotlock"
	"github.com/joblock/joblock/internal/proctree"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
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

func init() {
	hasty := []job.Option{job.Limit(500 * time.Millisecond), job.Grace(0)}
	roles["daemon-then-deaf"] = func(args []string) {
		locker := map[string]job.Locker{"file": job.File(args[1]), "dotlock": dotlock.File(args[1])}[args[0]]
		job.Main(locker, func(ctx context.Context) error {
			_ = job.Command(exec.Command("sh", "-c", "setsid sleep 600 >/dev/null 2>&1 & echo $!"))(context.WithoutCancel(ctx))
			select {}
		}, append(hasty, job.Report(func(r job.Result) { fmt.Println(r.Outcome); select {} }))...)
	}
	roles["noisy"] = func(args []string) {
		flood := map[string]func(context.Context) error{
			"command": job.Command(exec.Command("sh", "-c", "yes >&2")),
			"function": func(context.Context) error {
				_, err := os.Stderr.Write(make([]byte, 1<<20))
				return err
			},
		}
		job.Main(job.File(args[1]), flood[args[0]], append(hasty, job.Report(func(r job.Result) { fmt.Println(r.Outcome) }))...)
	}
	roles["fails"] = func(args []string) { job.Main(job.File(args[0]), job.Command(exec.Command("sh", "-c", "exit 3"))) }
	roles["worker"] = func(args []string) {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
		defer stop()
		fmt.Println(job.Run(ctx, job.File(args[0]), reading(args[1])).Outcome)
	}
	roles["program"] = func(args []string) {
		job.Main(job.File(args[0]), reading(args[1]), job.Report(func(r job.Result) { fmt.Println(r.Outcome) }))
	}
	roles["owner"] = func(args []string) { // as our commands are
		proctree.Own()
		roles["program"](args)
	}
	roles["fails-beside-broken-pipe"] = func(args []string) {
		reader, writer, err := os.Pipe()
		testkit.Check(errors.Join(err, reader.Close()))
		broken := make(chan error, 1)
		go func() {
			for {
				_, err := writer.WriteString("anyone there?")
				select {
				case broken <- err:
				default:
				}
			}
		}()
		job.Main(job.File(args[0]), func(context.Context) error { return <-broken })
	}
}

// reading returns a job that runs a script with this process's input.
func reading(script string) func(context.Context) error {
	cmd := exec.Command("sh", "-c", script)
	cmd.Stdin = os.Stdin
	return job.Command(cmd)
}

func TestHardExitReportsAndReleases(t *testing.T) {
	for _, kind := range []string{"file", "dotlock"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			path := testkit.Path(t)
			p := testkit.Start(t, testkit.Self("daemon-then-deaf", kind, path))
			daemon := p.Line()
			defer syscall.Kill(testkit.Must(strconv.Atoi(daemon)), syscall.SIGKILL)
			assert.Equal(t, 124, p.Expect("timed_out").Exit())
			assert.True(t, alive(daemon))
			if kind == "dotlock" {
				assert.NoFileExists(t, path)
			}
			assert.True(t, isFree(path))
		})
	}
}

func TestFullStandardErrorDoesNotKeepMainAlive(t *testing.T) {
	for _, kind := range []string{"command", "function"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			unread, stderr, err := os.Pipe()
			require.NoError(t, err)
			defer unread.Close()
			defer stderr.Close()
			cmd := testkit.Self("noisy", kind, testkit.Path(t))
			cmd.Stderr = stderr
			assert.Equal(t, 124, testkit.Start(t, cmd).Expect("timed_out").Exit())
		})
	}
}

func TestClosedStandardErrorKeepsTheExitCode(t *testing.T) {
	reader, stderr, err := os.Pipe()
	require.NoError(t, err)
	defer stderr.Close()
	require.NoError(t, reader.Close())
	cmd := testkit.Self("fails", testkit.Path(t))
	cmd.Stderr = stderr
	assert.Equal(t, 3, testkit.Start(t, cmd).Exit())
}

func TestBrokenPipeOfAnotherGoroutineKeepsTheExitCode(t *testing.T) {
	path := testkit.Path(t)
	for range 100 {
		code, out := testkit.Run(t, testkit.Self("fails-beside-broken-pipe", path))
		require.Equal(t, 1, code, out)
	}
}

// The command exits with 0 as fast as it can, which is often before the runner has
// seen the signal.
func TestSignalForRunnerAndCommandIsNeverASuccess(t *testing.T) {
	needProc(t)
	const script = `trap 'echo caught; exit 0' INT TERM; echo running; read _`
	for role, signal := range map[string]syscall.Signal{"worker": syscall.SIGINT, "program": syscall.SIGTERM, "owner": syscall.SIGTERM} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			for range 150 {
				cmd := withSignals(testkit.Self(role, testkit.Path(t), script), "--default-signal")
				cmd.Stderr = io.Discard
				p := testkit.Start(t, cmd).Expect("running")
				require.NoError(t, syscall.Kill(-p.PID(), signal))
				p.Expect("caught")
				if line := p.Line(); line != "caught" { // which the runner's own SIGTERM can cause again
					require.Equal(t, "canceled", line)
				} else {
					p.Expect("canceled")
				}
			}
		})
	}
}
