//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/locktest"
)

// logged formats each run's record, as a real job does, and drops it.
var logged = job.Logger(slog.New(slog.NewTextHandler(io.Discard, nil)))

// runs requires that an empty job under l ends with the outcome.
func runs(l job.Locker, outcome job.Outcome) func() {
	return func() {
		r := job.Run(live, l, func(context.Context) error { return nil }, logged)
		expect(r.Outcome == outcome && r.ReleaseErr == nil, r)
	}
}

// withJob makes a locker of a kind of job.Locker.
func withJob(kind func(path string) job.Locker) locker {
	return func(ctx context.Context, path string, inside func()) {
		testkit.Check(job.Run(ctx, kind(path), func(context.Context) error { inside(); return nil }, job.Wait(job.Forever), logged).Err)
	}
}

func command(program string, args ...string) func() {
	program = testkit.Must(exec.LookPath(program))
	return func() { testkit.Check(exec.Command(program, args...).Run()) }
}

// build returns a function that compiles a static program once and returns its path.
func build(dir string) func() string {
	return sync.OnceValue(func() string {
		program := filepath.Join(scratch, filepath.Base(dir))
		command("env", "CGO_ENABLED=0", "go", "-C", "../../..", "build", "-o", program+".new", "./"+dir)()
		// The linker's output sits in the page cache in small pieces, and so starts more
		// slowly than a program that was copied into place or read from the disk.
		command("install", program+".new", program)()
		return program
	})
}

const (
	jobRun  = "job.Run"
	addedUS = "µs more than the lock"
)

func init() {
	roles["runner"] = func(args []string) { job.Main(job.File(args[0]), job.Command(exec.Command(args[1], args[2:]...))) }
	lockers[jobRun] = withJob(func(path string) job.Locker { return job.File(path) })
}

func init() { groups = append(groups, jobExperiments) }

func jobExperiments() []experiment {
	path := newPath()
	experiments := []experiment{{
		name: "empty job",
		subjects: map[string]func() figures{jobRun: func() figures {
			return figures{addedUS: timed(runs(job.File(path), job.Succeeded))()[perCall] - takeAndRelease(path)()[perCall]}
		}},
		rows: []row{{addedUS, jobRun, "", atMost(20)}},
	}, wrapExperiment(0), wrapExperiment(1000), deathExperiment(100), deathExperiment(1000), workersExperiment(200), workersExperiment(2000), {
		name: "a holder in a test",
		subjects: map[string]func() figures{
			"locktest": timed(func() { locktest.Hold(noTest{}, path).Release() }),
			flockCmd:   timed(func() { foreignHolder(path).stop() }),
			"locktest, ten at once": timed(func() {
				for range 10 {
					defer locktest.Hold(noTest{}, path, joblock.Shared()).Release()
				}
			}),
		},
		rows: []row{{perCall, "locktest", flockCmd, target{}}, {perCall, "locktest, ten at once", "locktest", target{}}},
	}}
	for _, n := range []int{100, 1000} {
		experiments = append(experiments, inspectExperiment(n))
	}
	return experiments
}

var (
	buildJoblock = build("cmd/joblock")
	buildPglock  = build("pglock/cmd/pglock")
)

// wrapExperiment runs a command under a free lock, beside a crowd of processes.
func wrapExperiment(processes int) experiment {
	const ours = "joblock flock"
	path := newPath()
	return experiment{
		name:    fmt.Sprint("wrapping true(1), ", processes, " other processes"),
		prepare: func() func() { return idleProcesses(processes) },
		subjects: map[string]func() figures{
			ours:     func() figures { return timed(command(buildJoblock(), "flock", path, "true"))() },
			flockCmd: timed(command("flock", path, "true")),
		},
		rows: []row{{perCall, ours, flockCmd, atMost(2)}},
	}
}

// deathExperiment measures from the kill of a runner until the next run has the lock.
func deathExperiment(processes int) experiment {
	const ours = "joblock flock"
	path := newPath()
	after := func(runner func(command ...string) *exec.Cmd) func() figures {
		return func() figures {
			return sampled(9, func() time.Duration {
				c := start(runner("sh", "-c", "(sleep 600 &); sleep 600 | sleep 600 & echo; wait"))
				c.line()
				time.Sleep(20 * time.Millisecond)
				killed := time.Now()
				testkit.Check(c.cmd.Process.Kill())
				defer c.cmd.Wait()
				defer testkit.Must(joblock.LockContext(live, path)).Release()
				return time.Since(killed)
			})
		}
	}
	return experiment{
		name:    fmt.Sprint("from a runner's death to the next run, ", processes, " other processes"),
		prepare: func() func() { return idleProcesses(processes) },
		subjects: map[string]func() figures{
			ours: after(func(command ...string) *exec.Cmd {
				return exec.Command(buildJoblock(), append([]string{"flock", path}, command...)...)
			}),
			"job.Main": after(func(command ...string) *exec.Cmd {
				return testkit.Self("runner", append([]string{path}, command...)...)
			}),
		},
		rows: []row{{medianUS, ours, "", atMost(100_000)}, {medianUS, "job.Main", "", atMost(100_000)}},
	}
}

// workersExperiment measures a runner's own CPU time while its workers end one by one.
func workersExperiment(workers int) experiment {
	const cpu = "ms of CPU"
	script := fmt.Sprintf(`for i in $(seq %d); do sleep $((1 + i * 5 / %[1]d)).$((i %% 1000)) & done`, workers)
	return experiment{
		name: fmt.Sprint(workers, " workers that end over five seconds"),
		subjects: map[string]func() figures{jobRun: func() figures {
			before := cpuTime()
			testkit.Check(job.Run(live, job.File(newPath()), job.Command(exec.Command("sh", "-c", script)), logged).Err)
			return figures{cpu: micros(cpuTime()-before) / 1000}
		}},
		rows: []row{{cpu, jobRun, "", atMost(500)}},
	}
}

// idleProcesses starts n processes that do nothing.
func idleProcesses(n int) (stop func()) {
	idle := make([]*exec.Cmd, n)
	for i := range idle {
		idle[i] = exec.Command("sleep", "600")
		testkit.Check(idle[i].Start())
	}
	return func() {
		for _, cmd := range idle {
			_, _ = cmd.Process.Kill(), cmd.Wait()
		}
	}
}

// noTest stands in for a test that ends its own holders.
type noTest struct{ testing.TB }

func (noTest) Helper()        {}
func (noTest) Cleanup(func()) {}

func foreignHolder(path string) child {
	c := start(exec.Command("flock", path, "cat"))
	c.say()
	c.line()
	return c
}

// inspectExperiment has holders that start halfway through a crowd of processes.
func inspectExperiment(processes int) experiment {
	ourLock, theirLock, recordLock := newPath(), newPath(), newPath()
	inspects := func(path string) func() {
		return func() { expect(len(testkit.Must(joblock.Inspect(path)).Holders) == 1) }
	}
	// The first reader of /proc/locks in a while waits for the kernel to quiesce.
	rested := func(fn func()) func() figures {
		return func() figures {
			return sampled(9, func() time.Duration {
				time.Sleep(100*time.Millisecond + rand.N(10*time.Millisecond))
				start := time.Now()
				fn()
				return time.Since(start)
			})
		}
	}
	goal := target{}
	if processes == 1000 {
		goal = atMost(1)
	}
	const lslocks, restedLslocks = "lslocks", "lslocks, after a pause"
	return experiment{
		name: fmt.Sprint("who holds it, ", processes, " processes"),
		prepare: func() func() {
			undo := []func(){
				idleProcesses(processes / 2),
				foreignHolder(theirLock).stop,
				locktest.Hold(noTest{}, ourLock).Release,
				locktest.Hold(noTest{}, recordLock, joblock.Fcntl()).Release,
				idleProcesses(processes / 2),
			}
			return func() {
				for _, f := range undo {
					f()
				}
			}
		},
		subjects: map[string]func() figures{
			lslocks:                            timed(command(lslocks)),
			"skip":                             timed(runs(job.File(ourLock), job.Skipped)),
			"skip, flock(1) holds":             timed(runs(job.File(theirLock), job.Skipped)),
			"Inspect":                          timed(inspects(ourLock)),
			"Inspect, flock(1) holds":          timed(inspects(theirLock)),
			"Inspect, Fcntl":                   timed(inspects(recordLock)),
			restedLslocks:                      rested(command(lslocks)),
			"Inspect, flock(1), after a pause": rested(inspects(theirLock)),
		},
		rows: []row{
			{perCall, "skip", lslocks, goal},
			{perCall, "skip, flock(1) holds", lslocks, goal},
			{perCall, "Inspect", lslocks, goal},
			{perCall, "Inspect, flock(1) holds", lslocks, goal},
			{perCall, "Inspect, Fcntl", lslocks, goal},
			{medianUS, "Inspect, flock(1), after a pause", restedLslocks, goal},
		},
	}
}
