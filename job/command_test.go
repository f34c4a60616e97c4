package job_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock/internal/sys"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/locktest"
)

func init() {
	roles["exit"] = func(args []string) { os.Exit(testkit.Must(strconv.Atoi(args[0]))) }
	// family is a command with a child, which shows that it lives by a lock of its own.
	roles["family"] = func(args []string) {
		child := testkit.Self("sleeper", args[0])
		child.Stdout = os.Stdout
		testkit.Check(child.Run())
	}
	roles["sleeper"] = func(args []string) {
		job.Run(context.Background(), job.File(args[0]), func(context.Context) error {
			fmt.Println("running")
			time.Sleep(2 * testkit.Patience)
			return nil
		})
	}
	roles["tied"] = func(args []string) { job.Main(&custom{}, job.Command(testkit.Self("family", args[0]))) }
}

func TestCommandsStatusIsTheExitCode(t *testing.T) {
	file := job.File(testkit.Path(t))
	run(t.Context(), file, job.Command(testkit.Self("exit", "0"))).is(t, job.Succeeded, 0)
	for _, code := range []int{1, 75, 124} { // flock -n, a skip and a limit end so too
		r := run(t.Context(), file, job.Command(testkit.Self("exit", strconv.Itoa(code)))).is(t, job.Failed, code)
		assert.ErrorAs(t, r.Err, new(*exec.ExitError))
	}
	run(t.Context(), file, job.Command(exec.Command("no-such-program-anywhere"))).is(t, job.Failed, 127)

	lost := testkit.Self("exit", "0")
	lost.Dir = testkit.Path(t)
	assert.ErrorContains(t, run(t.Context(), file, job.Command(lost)).is(t, job.Failed, 126).Err, "working directory")
}

func TestMisusedCommand(t *testing.T) {
	path := testkit.Path(t)
	used := testkit.Self("exit", "0")
	require.NoError(t, used.Run())
	assert.ErrorContains(t, run(t.Context(), job.File(path), job.Command(used)).is(t, job.Failed, 1).Err, "already started")
	assert.ErrorContains(t, run(t.Context(), job.File(path), job.Command(nil)).is(t, job.Failed, 1).Err, "command is nil")

	var leaked context.Context
	run(t.Context(), job.File(path), func(ctx context.Context) error { leaked = context.WithoutCancel(ctx); return nil })
	assert.ErrorContains(t, job.Command(testkit.Self("exit", "0"))(leaked), "job has ended")
	locktest.Hold(t, path) // it is free
}

// needWorkers skips a test where only a command's first process is known.
func needWorkers(t *testing.T) {
	if terminal, err := os.Open("/dev/tty"); err == nil && terminal.Close() == nil && !sys.Linux {
		t.Skip("in a terminal, this build does not know a command's workers")
	}
}

func TestCancellingStopsTheCommandsChildren(t *testing.T) {
	needWorkers(t)
	life := testkit.Path(t)
	out, theirOut, err := os.Pipe()
	require.NoError(t, err)
	defer out.Close()
	defer theirOut.Close()
	cmd := testkit.Self("family", life)
	cmd.Stdout = theirOut

	ctx, cancel := context.WithCancel(t.Context())
	result := testkit.Go(func() report { return run(ctx, job.File(testkit.Path(t)), job.Command(cmd)) })
	testkit.Must(out.Read(make([]byte, 1)))
	require.False(t, isFree(life))
	cancel()
	testkit.Receive(t, result).is(t, job.Canceled, 1)
	assert.True(t, isFree(life))
}

func TestCommandDiesWithAParentWhoseLockItCannotInherit(t *testing.T) {
	life := testkit.Path(t)
	parent := testkit.Start(t, testkit.Self("tied", life)).Expect("running")
	parent.Kill()
	parent.Expect("") // no writer is left
	testkit.Until(t, "the grandchild is gone", func() bool { return isFree(life) })
}
