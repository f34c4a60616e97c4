package job_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
)

// These prefixes run a program without one of the marks of a command's process.
const (
	withoutTag  = `env -i `
	withoutPipe = `bash -c 'for fd in {10..99}; do eval "exec $fd<&-"; done; exec "$@"' - `
)

func init() {
	roles["again"] = func(args []string) {
		job.Main(job.File(args[0]), nothing, job.Wait(testkit.Must(time.ParseDuration(args[1]))))
	}
}

func TestRunLastsUntilItsWorkersHaveEnded(t *testing.T) {
	needWorkers(t)
	for _, prefix := range []string{"", withoutTag, withoutPipe} {
		dir := testkit.Dir(t)
		// Each worker hands over to the next and exits, which a single look would miss.
		testkit.Write(t, dir+"/relay", `if [ $1 = 0 ]; then sleep 0.05; echo >done; else sh relay $(($1-1)) & fi`)
		cmd := exec.Command("sh", "-c", prefix+"sh relay 30 &")
		cmd.Dir = dir
		run(t.Context(), job.File(testkit.Path(t)), job.Command(cmd)).is(t, job.Succeeded, 0)
		assert.FileExists(t, dir+"/done", prefix)
	}
}

func TestWorkersOfAKilledShellAreStopped(t *testing.T) {
	needWorkers(t)
	cmd, line := script(t, `sh -c 'trap "" TERM; echo $$; kill -9 $PPID; exec sleep 600' & wait`)
	run(t.Context(), job.File(testkit.Path(t)), job.Command(cmd), job.Grace(20*time.Millisecond)).is(t, job.Failed, 137)
	assert.False(t, alive(line()))
}

// However a process is started, stopping its command ends it, and leaves alone a
// command of the same job that was started in the same way.
func TestPropertyStopEndsItsOwnCommandOnly(t *testing.T) {
	needProc(t)
	random := rand.New(rand.NewPCG(1, 0))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for range 12 {
		var text strings.Builder
		const workers = 4
		for range workers {
			worker := pick("", "timeout 600 ", "nohup ") + `sh -c '` + pick("", `trap "" TERM; `) + `echo $$; exec sleep 600' 2>&1`
			fmt.Fprintln(&text, pick(
				withoutTag+withoutPipe+worker+" &",                 // a child without a mark
				"("+pick("", withoutTag, withoutPipe)+worker+" &)", // an orphan with at least one
				"setsid -w "+worker+" &"))                          // a child in another session
		}
		text.WriteString("echo $$; wait")

		run(t.Context(), job.File(testkit.Path(t)), func(ctx context.Context) error {
			start := func() (pids []string, stop func()) {
				cmd, line := script(t, text.String()+"; exec sleep 600")
				ctx, cancel := context.WithCancel(ctx)
				ended := testkit.Go(func() error { return job.Command(cmd)(ctx) })
				for range workers + 1 {
					pids = append(pids, line())
				}
				return pids, func() {
					cancel()
					assert.ErrorIs(t, testkit.Receive(t, ended), context.Canceled)
				}
			}
			first, stopFirst := start()
			second, stopSecond := start()
			stopFirst()
			for i := range first {
				assert.False(t, alive(first[i]), text.String())
				assert.True(t, alive(second[i]), text.String())
			}
			stopSecond()
			return nil
		}, job.Grace(10*time.Millisecond)).is(t, job.Succeeded, 0)
	}
}

func TestJobThatStartsItself(t *testing.T) {
	path, other := testkit.Path(t), testkit.Path(t)
	again := func(path, wait string) *exec.Cmd {
		self := testkit.Self("again", path, wait)
		cmd := exec.Command("sh", "-c", withoutPipe+`"$@"; exit`, "-")
		cmd.Args, cmd.Env = append(cmd.Args, self.Args...), self.Env
		return cmd
	}
	var log strings.Builder
	cmd := again(path, "1h")
	cmd.Stderr = &log
	run(t.Context(), job.File(path), job.Command(cmd)).is(t, job.Failed, 73)
	assert.Regexp(t, "outcome=lock_failed .* must not start itself", log.String())

	// A holder that is merely an ancestor, as a test is, makes an ordinary skip.
	run(t.Context(), job.File(path), func(context.Context) error {
		exits(t, again(path, "0"), 0, job.Skipped)
		return run(t.Context(), job.File(other), job.Command(again(path, "1ms"))).is(t, job.Failed, 75).ReleaseErr
	}).is(t, job.Succeeded, 0)
}

func TestScriptWithoutAnInterpreterLine(t *testing.T) {
	dir := testkit.Dir(t)
	// Written by another process, so that no fork of this one has it open for writing.
	require.NoError(t, exec.Command("sh", "-c", `echo 'exit $1' >"$0/s" && chmod +x "$0/s"`, dir).Run())
	cmd := exec.Command("./s", "7")
	cmd.Dir = dir
	run(t.Context(), job.File(testkit.Path(t)), job.Command(cmd)).is(t, job.Failed, 7)
	assert.Equal(t, []string{"./s", "7"}, cmd.Args)

	require.NoError(t, os.Chmod(dir+"/s", 0o644))
	run(t.Context(), job.File(testkit.Path(t)), job.Command(exec.Command(dir+"/s"))).is(t, job.Failed, 126)
}
