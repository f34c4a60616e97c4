package job_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/dotlock"
	"github.com/joblock/joblock/internal/extrafiles"
	"github.com/joblock/joblock/internal/proc"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
)

func init() {
	roles["dotlocked"] = func(args []string) { job.Main(dotlock.File(args[1]), job.Command(exec.Command("sh", "-c", args[0]))) }
	// starved runs a script, and uses up its own descriptors before it lets that go on.
	roles["starved"] = func(args []string) {
		testkit.Check(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 64, Max: 64}))
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		cmd := exec.Command("sh", "-c", "echo started; read _; "+args[1])
		in, out := testkit.Must(cmd.StdinPipe()), testkit.Must(cmd.StdoutPipe())
		go func() {
			testkit.Must(out.Read(make([]byte, 100)))
			for range 100 { // the start may not have closed its last ones yet
				for _, err := syscall.Dup(0); err == nil; {
					_, err = syscall.Dup(0)
				}
				time.Sleep(100 * time.Microsecond)
			}
			testkit.Must(fmt.Fprintln(in))
			if testkit.Hear() == "stop" {
				cancel()
			}
		}()
		fmt.Println(job.Run(ctx, job.File(args[0]), job.Command(cmd), job.Grace(10*time.Millisecond)).Outcome)
	}
}

// untilDead requires that processes are dead by the time that the next run has a lock.
func untilDead(t *testing.T, next job.Locker, pids ...string) {
	t.Helper()
	run(t.Context(), next, func(context.Context) error {
		for _, pid := range pids {
			assert.False(t, alive(pid))
		}
		return nil
	}, job.Wait(testkit.Patience)).is(t, job.Succeeded, 0)
}

func TestLockOutlivesTheCommandOfAKilledRunner(t *testing.T) {
	needProc(t)
	const deaf = `sh -c 'trap "" TERM HUP; echo $$; exec sleep 600'`
	const text = withoutTag + withoutPipe + deaf + " & (" + withoutTag + deaf + " &); (" + withoutPipe + deaf + " &); echo $$; wait"
	outer, inner, dot := testkit.Path(t), testkit.Path(t), testkit.Path(t)
	for _, c := range []struct {
		runner *exec.Cmd
		next   job.Locker
	}{
		{testkit.Self("script", text, "0", outer, inner), job.File(outer)},
		{testkit.Self("script", text, "0", outer, inner), job.File(inner)},
		{testkit.Self("dotlocked", text, dot), dotlock.File(dot)},
	} {
		p := testkit.Start(t, c.runner)
		pids := []string{p.Line(), p.Line(), p.Line(), p.Line()}
		p.Kill()
		untilDead(t, c.next, pids...)
	}
}

// childNamed returns the ID of parent's child of that name, or 0.
func childNamed(parent int, name string) int {
	for _, pid := range testkit.Must(proc.PIDs()) {
		if p, _ := proc.Stat(pid); p.Parent == parent && p.Name == name {
			return pid
		}
	}
	return 0
}

func TestGuardOutlivesTheCommandOfAKilledRunner(t *testing.T) {
	needProc(t)
	for _, removed := range []func(path string) string{filepath.Clean, filepath.Dir} {
		path := testkit.Path(t)
		p := testkit.Start(t, testkit.Self("script", `echo $$; exec sleep 600`, "0", path))
		first := p.Line()
		var watchdog int
		testkit.Until(t, "the watchdog has its name", func() bool {
			watchdog = childNamed(p.PID(), extrafiles.WatchdogName)
			return watchdog != 0
		})
		require.NoError(t, syscall.Kill(watchdog, syscall.SIGSTOP))
		defer syscall.Kill(watchdog, syscall.SIGCONT)
		require.NoError(t, os.RemoveAll(removed(path)))
		p.Kill()

		next := job.File(path, joblock.CreateDir())
		run(t.Context(), next, never(t)).is(t, job.Skipped, 0)
		require.NoError(t, syscall.Kill(watchdog, syscall.SIGCONT))
		untilDead(t, next, first)
	}
}

func TestDaemonOfAKilledRunnerLivesOnWithoutTheLock(t *testing.T) {
	path := testkit.Path(t)
	p := testkit.Start(t, testkit.Self("script", `echo $(setsid -f sh -c 'echo $$; exec sleep 600 >&-') $$; exec sleep 600`, "0", path))
	daemon, first, _ := strings.Cut(p.Line(), " ")
	defer syscall.Kill(testkit.Must(strconv.Atoi(daemon)), syscall.SIGKILL)
	p.Kill()
	untilDead(t, job.File(path), first)
	assert.True(t, alive(daemon))
}

func TestCommandHasNoDescriptorOfTheLock(t *testing.T) {
	path := testkit.Path(t)
	var out strings.Builder
	cmd := exec.Command("sh", "-c", "readlink /proc/$$/fd/*")
	cmd.Stdout = &out
	run(t.Context(), job.File(path), job.Command(cmd))
	require.Contains(t, out.String(), "pipe:")
	assert.NotContains(t, out.String(), filepath.Dir(path))
	assert.NotContains(t, strings.Fields(out.String()), "/")
}

func TestRunnerThatCannotSearchKeepsTheLock(t *testing.T) {
	needProc(t)
	for order, outcome := range map[string]string{"wait": "succeeded", "stop": "canceled"} {
		path := testkit.Path(t)
		require.NoError(t, syscall.Mkfifo(path+".go", 0o600))
		p := testkit.Start(t, testkit.Self("starved", path, fmt.Sprintf("cat %s.go & echo $$ $! >%[1]s.pids", path)))
		var pids []string
		testkit.Until(t, "the first process has gone", func() bool {
			text, _ := os.ReadFile(path + ".pids")
			pids = strings.Fields(string(text))
			return len(pids) == 2 && !alive(pids[0])
		})
		run(t.Context(), job.File(path), never(t), job.Wait(200*time.Millisecond)).is(t, job.Skipped, 75)
		if p.Say(order); order == "wait" {
			testkit.Write(t, path+".go", "")
		}
		p.Expect(outcome)
		testkit.Until(t, "the worker has gone", func() bool { return !alive(pids[1]) })
	}
}

// The image has nothing but this test's program.
func TestImageWithoutAShell(t *testing.T) {
	testkit.NeedRoot(t)
	root := testkit.Dir(t)
	code, out := testkit.Run(t, exec.Command("env", "CGO_ENABLED=0", "go", "build", "-o", root+"/program", "./testdata/bare"))
	require.Zero(t, code, out)
	for _, lock := range []string{"file", "custom"} {
		cmd := exec.Command("/program", lock)
		cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Chroot: root}
		p := testkit.Start(t, cmd)
		first := p.Line()
		assert.Equal(t, lock == "custom", isFree(root+"/job.lock"))
		p.Kill()
		testkit.Until(t, "the command has gone", func() bool { return !alive(first) })
		untilDead(t, job.File(root+"/job.lock"))
	}
}
