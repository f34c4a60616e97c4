//go:build linux

package main

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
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
	pgPooled   = "pglock through PgBouncer"

	lostJobs          = "jobs lost"
	startSeconds      = "s to start all"
	serverConnections = "connections"
)

var (
	storeAt = onceForEach(func(url string) (*pglock.Store, error) { return pglock.Open(live, url) })
	connAt  = onceForEach(func(url string) (*pgx.Conn, error) { return pgx.Connect(live, url) })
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

// poolerPort is that of the PgBouncer, in transaction mode, in front of the server
// of the experiment that is running.
var poolerPort int

// onPostgres gives an experiment a server and a pooler of its own, and a database
// for each of setups, which gets its URL.
func onPostgres(e experiment, setups ...func(url string)) experiment {
	e.prepare = func() func() {
		server := pgtest.New()
		pooler := server.Pooler(pgtest.TransactionMode)
		poolerPort = pooler.Port
		for _, setup := range setups {
			setup(server.Database())
		}
		return func() {
			pooler.Stop()
			server.Remove()
		}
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
	held := sync.OnceValue(func() []figures {
		pooled := testkit.Go(func() figures { return holdJobs(many, 5000) })
		return []figures{holdJobs(few, 5000), <-pooled}
	})

	return []experiment{onPostgres(experiment{
		name: "hand-off between hosts",
		subjects: map[string]func() figures{
			pg:       func() figures { return handOff(pg, url, 60, settle, time.Millisecond) },
			advisory: func() figures { return handOff(advisory, url, 60, settle, time.Millisecond) },
			pgPooled: func() figures { return handOff(pg, pgtest.Via(url, poolerPort), 11, settle, 300*time.Millisecond) },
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
		rows: []row{
			{medianUS, pg, polled, timesBetter(100)}, {medianUS, pg, twoCommits, atMost(1.6)}, {medianUS, pg, advisory, target{}},
			{medianUS, pgPooled, "", atMost(150_000)},
		},
	}, func(made string) {
		url = made
		execute(url, `CREATE TABLE lease AS SELECT NULL::timestamptz AS until`)
	}), onPostgres(experiment{
		name: "pglock at scale",
		subjects: map[string]func() figures{
			"run, 1,000 past runs": slots(&aged), "run, new store": slots(&url),
			"run, 1,000 jobs": slots(&many), "run, 100 jobs": slots(&few),
			"List, 1,000 jobs": list(&many), "List, 100 jobs": list(&few),
			"Status, 1,000 jobs": status(&many), "Status, 100 jobs": status(&few),
			"turn, 40 waiters": waiters(40), "turn, 4 waiters": waiters(4),
			"pglock run true":  func() figures { return timed(command(buildPglock(), "run", "--dsn", url, "cli", "true"))() },
			"psql -c 'SELECT'": func() figures { return timed(command(testkit.Must(pgtest.Find())+"/psql", "-Xc", "SELECT", url))() },
		},
		rows: []row{
			{perCall, "run, 1,000 past runs", "run, new store", atMost(1.1)},
			{perCall, "run, 1,000 jobs", "run, 100 jobs", target{}},
			{perCall, "List, 1,000 jobs", "List, 100 jobs", target{}},
			{perCall, "Status, 1,000 jobs", "Status, 100 jobs", target{}},
			{perCall, "turn, 40 waiters", "turn, 4 waiters", target{}},
			{perCall, "pglock run true", "psql -c 'SELECT'", target{}},
		},
	}, withJobs(&url, 0), withJobs(&few, 100), withJobs(&many, 1000), func(made string) {
		withJobs(&aged, 0)(made)
		execute(aged, `
			INSERT INTO joblock.run SELECT job_id, n, jsonb_set(document, '{token}', to_jsonb(n)) FROM joblock.run, generate_series(2, 1001) n;
			UPDATE joblock.job SET record = record || '{"token": 1001, "starts": 1001}'`)
	}), onPostgres(experiment{
		name: "one process holds many jobs for a lease",
		// Each takes over half a minute, so they run together, and once for all rounds.
		subjects: map[string]func() figures{
			"5,000 jobs": func() figures { return held()[0] }, "5,000 jobs through PgBouncer": func() figures { return held()[1] },
		},
		rows: []row{
			{lostJobs, "5,000 jobs", "", atMost(0)}, {serverConnections, "5,000 jobs", "", atMost(4)}, {startSeconds, "5,000 jobs", "", target{}},
			{lostJobs, "5,000 jobs through PgBouncer", "", atMost(0)},
		},
	}, func(made string) { few = made }, func(made string) { many = pgtest.Via(made, poolerPort) })}
}

// holdJobs starts jobs at once from one store, and keeps them all for longer than
// the default lease. A job that does not start or end well counts as lost.
func holdJobs(url string, jobs int) figures {
	var (
		started, ended sync.WaitGroup
		lost           atomic.Int64
	)
	store, finish, began := testkit.Must(pglock.Open(live, url)), make(chan struct{}), time.Now()
	defer store.Close()
	started.Add(jobs)
	for i := range jobs {
		ended.Go(func() {
			arrive := sync.OnceFunc(started.Done)
			defer arrive()
			result := job.Run(live, store.Job(fmt.Sprint(i)), func(context.Context) error {
				arrive()
				<-finish
				return nil
			}, job.Logger(slog.New(slog.DiscardHandler)))
			if result.Outcome != job.Succeeded || result.ReleaseErr != nil {
				lost.Add(1)
			}
		})
	}
	started.Wait()
	took := time.Since(began)
	observer, connections := testkit.Must(pgx.Connect(live, url)), int64(0)
	defer observer.Close(live)
	for range 31 {
		const ours = `SELECT FROM pg_stat_activity WHERE application_name = 'pglock' AND datname = current_database()`
		connections = max(connections, testkit.Must(observer.Exec(live, ours)).RowsAffected())
		time.Sleep(time.Second)
	}
	close(finish)
	ended.Wait()
	return figures{lostJobs: float64(lost.Load()), serverConnections: float64(connections), startSeconds: took.Seconds()}
}
