//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/joblock/joblock/dotlock"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
)

const (
	lockFile = "dotlock.File"
	lockDir  = "dotlock.Dir"
)

func init() {
	lockers[lockFile] = withJob(func(path string) job.Locker { return dotlock.File(path) })
	lockers[lockDir] = withJob(func(path string) job.Locker { return dotlock.Dir(path) })
	groups = append(groups, func() []experiment {
		return []experiment{
			dotlockHandOffs(),
			freeDotlock("on disk", scratch, 1000), freeDotlock("on disk", scratch, 10_000), freeDotlock("on tmpfs", "/dev/shm", 1000),
		}
	})
}

func dotlockHandOffs() experiment {
	const afterScript = "dotlock.File, after a script"
	// The holder stays long enough for a poll to reach its longest pause.
	between := func(holder locker, waiter string) func() figures {
		return func() figures {
			return handOffFrom(holder, waiter, newPath(), 15, 60*time.Millisecond, 25*time.Millisecond)
		}
	}
	// A script's rm is this call, once it has started.
	script := func(_ context.Context, path string, inside func()) {
		command("lockfile", "-r", "0", path)()
		inside()
		testkit.Check(os.Remove(path))
	}
	return experiment{
		name: "dotlock hand-off",
		subjects: map[string]func() figures{
			lockFile:    between(lockers[lockFile], lockFile),
			lockDir:     between(lockers[lockDir], lockDir),
			afterScript: between(script, lockFile),
		},
		rows: []row{{medianUS, lockFile, "", atMost(1000)}, {medianUS, afterScript, "", atMost(1000)}, {medianUS, lockDir, "", atMost(1000)}},
	}
}

func freeDotlock(where, parent string, files int) experiment {
	var path string
	const script, alone = "lockfile(1), rm(1)", "lockfile(1), unlink(2)"
	return experiment{
		name: fmt.Sprint("free dotlock ", where, ", ", files, " files"),
		prepare: func() func() {
			dir := testkit.Must(os.MkdirTemp(parent, "bench"))
			path = filepath.Join(dir, "job.lock")
			for i := range files {
				testkit.Check(os.WriteFile(beside(path)(i), nil, 0o644))
			}
			return func() { testkit.Check(os.RemoveAll(dir)) }
		},
		subjects: map[string]func() figures{
			lockFile: func() figures { return timed(runs(dotlock.File(path), job.Succeeded))() },
			lockDir:  func() figures { return timed(runs(dotlock.Dir(path), job.Succeeded))() },
			script: func() figures {
				take, free := command("lockfile", "-r", "0", path), command("rm", "-f", path)
				return timed(func() { take(); free() })()
			},
			alone: func() figures {
				take := command("lockfile", "-r", "0", path)
				return timed(func() { take(); testkit.Check(os.Remove(path)) })()
			},
		},
		rows: []row{{perCall, lockFile, script, timesBetter(10)}, {perCall, lockFile, alone, target{}}, {perCall, lockDir, script, timesBetter(10)}},
	}
}
