package pglock_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock/internal/testing/pgtest"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/pglock"
)

const countConnections = `SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pglock' AND datid = ` + here

// Each job has a holder and a waiter, in one store. It is not run beside other
// tests, since it would take the processor from their leases.
func TestManyJobsAndWaitersShareFourConnections(t *testing.T) {
	const jobs = 500
	for name, route := range map[string]func(*testing.T, *pgtest.Server, string) string{
		"direct": func(_ *testing.T, _ *pgtest.Server, url string) string { return url },
		"three pooled connections": func(t *testing.T, s *pgtest.Server, url string) string {
			return pooled(t, s, url, pgtest.TransactionMode, "default_pool_size = 3", "max_client_conn = 4")
		},
	} {
		t.Run(name, func(t *testing.T) {
			server, witness := pgtest.Shared(t), testkit.Path(t)
			direct := server.Database()
			store := open(t, route(t, server, direct), "a", pglock.Lease(3*shortLease))
			var holders, waiters []*holder
			for i := range jobs {
				holders = append(holders, begin(t, store.Job(strconv.Itoa(i)), fmt.Sprint(witness, i)))
			}
			for i, h := range holders {
				h.running(t)
				waiters = append(waiters, begin(t, store.Job(strconv.Itoa(i)), fmt.Sprint(witness, i), job.Wait(job.Forever)))
			}
			untilSQL(t, direct, `SELECT bool_and(`+leaseEnds+` > '10 s') FROM joblock.job`, "t") // all were renewed
			assert.Contains(t, []string{"1", "2", "3", "4"}, sql(t, direct, countConnections))

			for i := range jobs {
				holders[i].finish()
				waiters[i].finish()
			}
			for i := range jobs {
				holders[i].succeeds(t)
				waiters[i].succeeds(t)
			}
		})
	}
}

// A server that many hosts connect to at once can take longer than a renewal has.
func TestRenewalUsesTheConnectionOfTheStart(t *testing.T) {
	const sessions = `SELECT string_agg(pid::text, ' ') FROM pg_stat_activity WHERE application_name = 'pglock' AND datid = ` + here
	url := ownServer(t).Database() // which no other test can crowd
	h := begin(t, open(t, url, "a", pglock.Lease(3*shortLease)).Job("job"), testkit.Path(t)).running(t)
	before := sql(t, url, sessions)
	untilSQL(t, url, `SELECT `+leaseEnds+` > '10 s' FROM joblock.job`, "t")
	assert.Equal(t, before, sql(t, url, sessions))
	h.succeeds(t)
}

func TestCrowdOfWaitingHostsLeavesRoomForOthers(t *testing.T) {
	t.Run("direct", func(t *testing.T) {
		url := ownServer(t, "max_connections = 100").Database()
		crowd(t, url, url, 200, 50)
	})
	t.Run("session pooler", func(t *testing.T) {
		url := database(t)
		crowd(t, url, pooled(t, pgtest.Shared(t), url, pgtest.SessionMode, "default_pool_size = 20"), 30, 20)
	})
}

// logArrivals lists each host that tries a job, since joblock.host keeps only the latest.
// A host can be there twice, if the answer to its first visit came too late.
const logArrivals = `
	CREATE TABLE public.arrival (name text);
	CREATE FUNCTION public.arrive() RETURNS trigger LANGUAGE plpgsql
	AS 'BEGIN INSERT INTO public.arrival VALUES (NEW.name); RETURN NULL; END';
	CREATE TRIGGER arrive AFTER INSERT ON joblock.host FOR EACH ROW EXECUTE FUNCTION public.arrive()`

// crowd has hosts wait for one job. It requires that they come to use at most
// limit connections, that another client can connect, and that all get a turn.
func crowd(t *testing.T, direct, url string, hosts, limit int) {
	witness := testkit.Path(t)
	first := begin(t, open(t, url, "first").Job("job"), witness).running(t)
	sql(t, direct, logArrivals)
	var group sync.WaitGroup
	defer group.Wait()
	defer first.finish()
	for host := range hosts {
		group.Go(func() {
			// The deadline has Open wait for room on a server that the others fill as they arrive.
			ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
			defer cancel()
			store, err := pglock.Open(ctx, url, pglock.Host(strconv.Itoa(host)))
			if !assert.NoError(t, err) {
				return
			}
			defer store.Close()
			assert.NoError(t, job.Run(t.Context(), store.Job("job"), func(context.Context) error {
				assert.True(t, testkit.Alone(witness))
				return nil
			}, job.Wait(job.Forever)).Err)
		})
	}
	untilSQL(t, direct, `SELECT count(DISTINCT name) FROM public.arrival`, strconv.Itoa(hosts))
	untilSQL(t, direct, fmt.Sprintf(`SELECT (%s) <= %d`, countConnections, limit), "t")
	for range 10 {
		require.Equal(t, "1", sql(t, url, `SELECT 1 FROM pg_sleep(0.1)`))
	}
	first.succeeds(t)
}
