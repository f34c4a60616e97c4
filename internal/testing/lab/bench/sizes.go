//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/testing/pgtest"
	"github.com/joblock/joblock/internal/testing/redistest"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/ledger"
	"github.com/joblock/joblock/pglock"
	"github.com/joblock/joblock/redislock"
)

// These experiments time a feature at a usual size and at ten times that, to show a cost
// that grows faster than the size.

func init() { groups = append(groups, sizeExperiments) }

// A feature is timed at two sizes.
type feature struct {
	name   string
	metric string
	usual  int
	unit   string
	setUp  func(size int) (subject func() figures)
}

// atTwoSizes returns an experiment with a row for each feature. Each is set up when it is
// first measured.
func atTwoSizes(name string, features ...feature) experiment {
	e := experiment{name: name, subjects: map[string]func() figures{}}
	for _, f := range features {
		subject := func(size int) string {
			name, made := fmt.Sprint(f.name, ", ", size, " ", f.unit), sync.OnceValue(func() func() figures { return f.setUp(size) })
			e.subjects[name] = func() figures { return made()() }
			return name
		}
		e.rows = append(e.rows, row{f.metric, subject(10 * f.usual), subject(f.usual), atMost(15)})
	}
	return e
}

// A site is a ledger, and the start of a command line for it.
type site struct {
	store   *ledger.Store
	command []string
}

// times returns a subject that runs the site's program, which must exit with code.
func (s site) times(code int, args ...string) func() figures {
	return timed(func() {
		cmd := exec.Command(s.command[0], append(s.command[1:], args...)...)
		err := cmd.Run()
		expect(cmd.ProcessState.ExitCode() == code, cmd, err)
	})
}

// failAndPrint is a job that leaves all that a failure can leave.
func failAndPrint(ctx context.Context) error {
	fmt.Fprintf(ledger.Output(ctx), "%8000s", "no route to host")
	return errors.New("the upload failed")
}

// commandsOn times the commands on a kind of ledger, of which open returns an empty one.
func commandsOn(name string, open func() site) experiment {
	const yearly = "@every 8760h"
	withJobs := onceForEach(func(jobs int) (site, error) {
		s := open()
		for i := range jobs {
			runs(s.store.Job(strconv.Itoa(i), ledger.Schedule(yearly), ledger.Repeatable()), job.Succeeded)()
		}
		return s, nil
	})
	withRuns := onceForEach(func(failures int) (site, error) {
		s := open()
		for i := range failures {
			expect(job.Run(live, s.store.Job("job", ledger.Slot(time.Unix(int64(i+1), 0)), ledger.Repeatable()), failAndPrint, logged).Outcome == job.Failed)
		}
		return s, nil
	})
	byJobs := func(name string, args ...string) feature {
		return feature{name, perCall, 100, "jobs", func(size int) func() figures { return withJobs(size).times(0, args...) }}
	}
	byRuns := func(name string, code int, args ...string) feature {
		return feature{name, perCall, 100, "failed runs", func(size int) func() figures { return withRuns(size).times(code, args...) }}
	}
	return atTwoSizes("sizes: "+name,
		byJobs("list", "list"), byJobs("check", "check"), byJobs("metrics", "metrics"),
		byJobs("run, slot done", "run", "0", "--schedule", yearly, "true"),
		byRuns("status", 0, "status", "job"),
		byRuns("resolve --slot", 0, "resolve", "job", "retry", "--slot", "1970-01-01T00:01:00Z"),
		byRuns("run true", 0, "run", "job", "--lease", "1s", "true"),
		byRuns("run --capture that fails", 1, "run", "job", "--lease", "1s", "--capture", "sh", "-c", "echo no; false"),
		feature{"Serve, from a slot to its last run", medianUS, 100, "jobs", func(size int) func() figures { return serveAtOnce(open().store, size) }},
	)
}

// serveAtOnce returns a subject that serves jobs which are all due at the same time.
func serveAtOnce(store *ledger.Store, jobs int) func() figures {
	return func() figures {
		ctx, cancel := context.WithCancel(live)
		var serving, due sync.WaitGroup
		defer serving.Wait()
		defer cancel()
		slot := time.Now().Add(3 * time.Second).Truncate(time.Second).UTC()
		once := ledger.Schedule(slot.Format("CRON_TZ=UTC 5 4 15 2 1 *"))
		due.Add(jobs)
		for i := range jobs {
			serving.Go(func() {
				testkit.Check(ledger.Serve(ctx, store.Job(strconv.Itoa(i), once), func(context.Context) error { due.Done(); return nil }, logged))
			})
		}
		due.Wait()
		return figures{medianUS: micros(time.Since(slot))}
	}
}

// claimSpool returns a subject that claims each message of a spool, of which half have gone.
func claimSpool(messages int) func() figures {
	path := beside(newPath())
	for i := 0; i < messages; i += 2 {
		testkit.Check(os.WriteFile(path(i), []byte("message"), 0o644))
	}
	return timed(func() {
		for i := range messages {
			lock, err := joblock.TryLock(path(i), joblock.NoCreate())
			expect(errors.Is(err, fs.ErrNotExist) == (i%2 == 1), err)
			testkit.Check(lock.Release())
		}
	})
}

func sizeExperiments() []experiment {
	var (
		postgres   *pgtest.Server
		redis      *redistest.Server
		namespaces int
	)
	buildRedislock := build("redislock/cmd/redislock")
	inDirectory := func() site {
		dir := filepath.Dir(newPath())
		return site{testkit.Must(ledger.Dir(dir)), []string{buildJoblock(), "--dir", dir}}
	}
	inPostgres := commandsOn("pglock, in a namespace", func() site {
		url := postgres.Database()
		return site{testkit.Must(pglock.Open(live, url, pglock.Namespace("bench"))), []string{buildPglock(), "--dsn", url, "--namespace", "bench"}}
	})
	inPostgres.prepare = func() func() { postgres = pgtest.New(); return postgres.Remove }
	inRedis := commandsOn("redislock, in a namespace", func() site {
		namespaces++
		name := strconv.Itoa(namespaces)
		store := testkit.Must(redislock.New(redisClientAt(redis.Addr), ledger.Namespace(name), ledger.Lease(2*time.Second)))
		return site{store, []string{buildRedislock(), "--url", "redis://" + redis.Addr, "--namespace", name}}
	})
	inRedis.prepare = func() func() { redis = redistest.New(); return redis.Remove }
	return []experiment{commandsOn("joblock", inDirectory), inPostgres, inRedis, atTwoSizes("sizes: other",
		feature{"NoCreate", perCall, 1000, "messages", claimSpool},
		feature{"run --capture", perCall, 10, "MB", func(size int) func() figures {
			return inDirectory().times(0, "run", "job", "--capture", "head", "-c", fmt.Sprint(size, "000000"), "/dev/zero")
		}},
		feature{"run --report", perCall, 1, "scripts", func(size int) func() figures {
			args := []string{"run", "job"}
			for range size {
				args = append(args, "--report", "true")
			}
			return inDirectory().times(0, append(args, "true")...)
		}},
	)}
}
