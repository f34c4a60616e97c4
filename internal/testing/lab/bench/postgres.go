//go:build linux

package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/joblock/joblock/internal/testing/pgtest"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/pglock"
)

const (
	pg         = "pglock"
	advisory   = "bare pg_advisory_lock"
	polled     = "lease row, 500 ms"
	twoCommits = "two durable commits"
)

// perURL returns a function that calls open once for each database.
func perURL[T any](open func(url string) (T, error)) func(url string) T {
	opened := map[string]T{}
	return func(url string) T {
		if _, ok := opened[url]; !ok {
			opened[url] = testkit.Must(open(url))
		}
		return opened[url]
	}
}

var (
	storeAt = perURL(func(url string) (*pglock.Store, error) { return pglock.Open(live, url) })
	connAt  = perURL(func(url string) (*pgx.Conn, error) { return pgx.Connect(live, url) })
)

// execute returns the number of rows that a statement touched.
func execute(url, statement string, args ...any) int64 {
	return testkit.Must(connAt(url).Exec(live, statement, args...)).RowsAffected()
}

// Each statement takes an argument, so that pgx prepares it.
func takeLease(url string) bool {
	return execute(url, `UPDATE lease SET until = now() + $1 WHERE until IS NULL OR until < now()`, time.Minute) == 1
}

func freeLease(url string) { execute(url, `UPDATE lease SET until = $1`, nil) }

// These lockers take a database's URL for a path.
func init() {
	lockers[pg] = withJob(func(url string) job.Locker { return storeAt(url).Job("job") })
	lockers[advisory] = func(_ context.Context, url string, inside func()) {
		execute(url, `SELECT pg_advisory_lock($1)`, 1)
		inside()
		execute(url, `SELECT pg_advisory_unlock($1)`, 1)
	}
	lockers[polled] = func(_ context.Context, url string, inside func()) {
		for !takeLease(url) {
			time.Sleep(500 * time.Millisecond)
		}
		inside()
		freeLease(url)
	}
}

// onPostgres gives an experiment a server of its own, and a database for each
// of setups, which gets its URL.
func onPostgres(e experiment, setups ...func(url string)) experiment {
	e.prepare = func() func() {
		server := pgtest.New()
		for _, setup := range setups {
			setup(server.Database())
		}
		return server.Remove
	}
	return e
}

func init() { groups = append(groups, postgresExperiments) }

func postgresExperiments() []experiment {
	var url, aged, few, many string
	const settle = 8 * time.Millisecond
	slots := func(url *string) func() figures {
		return timed(func() { runs(storeAt(*url).Job("job", pglock.Slot(time.Now())), job.Succeeded)() })
	}
	withJobs := func(url *string, jobs int) func(string) {
		return func(made string) {
			*url = made
			for i := range jobs {
				runs(storeAt(made).Job(fmt.Sprint(i)), job.Succeeded)()
			}
			runs(storeAt(made).Job("job"), job.Succeeded)()
		}
	}
	list := func(url *string) func() figures { return timed(func() { testkit.Must(storeAt(*url).List(live)) }) }
	status := func(url *string) func() figures {
		return timed(func() { testkit.Must(storeAt(*url).Status(live, "job")) })
	}
	waiters := func(n int) func() figures {
		return func() figures {
			const turns = 200
			lock, start := storeAt(url).Job("crowded"), time.Now()
			var group sync.WaitGroup
			for range n {
				group.Go(func() {
					for range turns / n {
						withJob(func(string) job.Locker { return lock })(live, "", func() {})
					}
				})
			}
			group.Wait()
			return figures{perCall: micros(time.Since(start)) / turns}
		}
	}
	cli := build("pglock/cmd/pglock")

	return []experiment{onPostgres(experiment{
		name: "hand-off between hosts",
		subjects: map[string]func() figures{
			pg:       func() figures { return handOff(pg, url, 60, settle, time.Millisecond) },
			advisory: func() figures { return handOff(advisory, url, 60, settle, time.Millisecond) },
			polled:   func() figures { return handOff(polled, url, 11, settle, 490*time.Millisecond) },
			twoCommits: func() figures {
				return sampled(60, func() time.Duration {
					time.Sleep(settle)
					start := time.Now()
					expect(takeLease(url))
					freeLease(url)
					return time.Since(start)
				})
			},
		},
		rows: []row{{medianUS, pg, polled, timesBetter(100)}, {medianUS, pg, twoCommits, atMost(2)}, {medianUS, pg, advisory, target{}}},
	}, func(made string) {
		url = made
		execute(url, `CREATE TABLE lease AS SELECT NULL::timestamptz AS until`)
	}), onPostgres(experiment{
		name: "pglock at scale",
		subjects: map[string]func() figures{
			"run, 100,000 past runs": slots(&aged), "run, new store": slots(&url),
			"run, 1,000 jobs": slots(&many), "run, 100 jobs": slots(&few),
			"List, 1,000 jobs": list(&many), "List, 100 jobs": list(&few),
			"Status, 1,000 jobs": status(&many), "Status, 100 jobs": status(&few),
			"turn, 40 waiters": waiters(40), "turn, 4 waiters": waiters(4),
			"pglock run true":  func() figures { return timed(command(cli(), "run", "--dsn", url, "cli", "true"))() },
			"psql -c 'SELECT'": func() figures { return timed(command(testkit.Must(pgtest.Find())+"/psql", "-Xc", "SELECT", url))() },
		},
		rows: []row{
			{perCall, "run, 100,000 past runs", "run, new store", atMost(1.1)},
			{perCall, "run, 1,000 jobs", "run, 100 jobs", target{}},
			{perCall, "List, 1,000 jobs", "List, 100 jobs", target{}},
			{perCall, "Status, 1,000 jobs", "Status, 100 jobs", target{}},
			{perCall, "turn, 40 waiters", "turn, 4 waiters", target{}},
			{perCall, "pglock run true", "psql -c 'SELECT'", target{}},
		},
	}, withJobs(&url, 0), withJobs(&few, 100), withJobs(&many, 1000), func(made string) {
		withJobs(&aged, 0)(made)
		execute(aged, `
			INSERT INTO joblock.run (job_id, token, slot, host, started, expires, state)
			SELECT 1, n, now() - interval '1 year' + n * interval '1 minute', 'host', now(), now(), 'ok' FROM generate_series(2, 100000) n;
			UPDATE joblock.job SET last_token = 100000`)
	})}
}
