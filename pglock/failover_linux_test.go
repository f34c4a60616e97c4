package pglock_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/testing/pgtest"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/pglock"
)

// cluster is a primary and its streaming standby, with a database that has the schema.
type cluster struct {
	primary, standby *pgtest.Server
	url              string // of the primary alone
}

func newCluster(t *testing.T) cluster {
	c := cluster{primary: ownServer(t)}
	c.url = c.primary.Database()
	require.NoError(t, open(t, c.url, "setup").Close())
	c.standby = c.primary.Standby()
	t.Cleanup(c.standby.Remove)
	return c
}

// synchronous makes the primary's commits wait for the standby.
func (c cluster) synchronous(t *testing.T) cluster {
	sql(t, c.url, `ALTER SYSTEM SET synchronous_standby_names = '*'`)
	sql(t, c.url, `SELECT pg_reload_conf()`)
	untilSQL(t, c.url, `SELECT sync_state FROM pg_stat_replication`, "sync")
	// A store must not take the role's word for it.
	sql(t, c.url, `ALTER ROLE postgres SET synchronous_commit = local`)
	return c
}

func (c cluster) both() string { return pgtest.Via(c.url, c.primary.Port, c.standby.Port) }

func TestSynchronousFailoverKeepsHolderWaiterAndSlots(t *testing.T) {
	c, witness := newCluster(t).synchronous(t), testkit.Path(t)
	a, b := open(t, c.both(), "a"), open(t, c.both(), "b")
	succeeds(t, a.Job("job", pglock.Slot(noon)))
	first := begin(t, a.Job("job"), witness).running(t)
	waiter := begin(t, b.Job("job", pglock.Repeatable()), witness, job.Wait(job.Forever))
	untilTried(t, c.url)

	c.primary.Crash()
	c.standby.Promote()
	assert.ErrorIs(t, outcome(t, job.Skipped, open(t, c.both(), "c").Job("job", pglock.Repeatable())), joblock.ErrBusy)
	first.succeeds(t)
	assert.EqualValues(t, 3, testkit.Receive(t, waiter.started))
	waiter.succeeds(t)
	assert.ErrorIs(t, outcome(t, job.Skipped, b.Job("job", pglock.Slot(noon))), pglock.ErrSlotDone)
}

// The primary shows the row of such a start to all as soon as its wait for the
// standby is given up, although a failover would lose it.
func TestNoJobStartsBeforeASynchronousStandbyHasItsRow(t *testing.T) {
	c := newCluster(t).synchronous(t)
	store := open(t, c.url, "a", pglock.Lease(shortLease))
	c.standby.Stop()
	first := begin(t, store.Job("job"), testkit.Path(t), job.Wait(job.Forever))
	const stuck = `FROM pg_stat_activity WHERE wait_event = 'SyncRep'`
	for range 3 {
		untilSQL(t, c.url, `SELECT count(*) > 0 `+stuck, "t")
		assert.Empty(t, first.started)
		sql(t, c.url, `SELECT pg_terminate_backend(pid, 10000) `+stuck)
	}
	c.standby.Start()
	first.running(t).succeeds(t)
}

func TestHolderMovesFromASilentPrimaryToThePromotedStandby(t *testing.T) {
	const lease = 2 * shortLease
	c, witness := newCluster(t).synchronous(t), testkit.Path(t)
	proxy := pgtest.NewProxy(t, c.url)
	both, promoted := pgtest.Via(c.url, proxy.Port, c.standby.Port), pgtest.Via(c.url, c.standby.Port)
	first := begin(t, open(t, both, "a", pglock.Lease(lease)).Job("job"), witness).running(t)

	proxy.Silence(true)
	c.standby.Promote()
	rival := open(t, both, "b").Job("job", pglock.Repeatable())
	assert.ErrorIs(t, outcome(t, job.Skipped, rival), joblock.ErrBusy)
	untilSQL(t, promoted, fmt.Sprintf(`SELECT `+leaseEnds+` > '%d ms' FROM joblock.job`, (lease+lease/2).Milliseconds()), "t")
	first.succeeds(t)
	succeeds(t, rival)
}

// fallBehind keeps the standby from getting any more, and returns its URL.
func (c cluster) fallBehind(t *testing.T) (standby string) {
	standby = pgtest.Via(c.url, c.standby.Port)
	sql(t, standby, `ALTER SYSTEM SET primary_conninfo = ''`)
	sql(t, standby, `SELECT pg_reload_conf()`)
	untilSQL(t, c.url, `SELECT count(*) FROM pg_stat_replication`, "0")
	return standby
}

func TestFailoverToAStandbyThatIsBehind(t *testing.T) {
	for name, through := range map[string]func(*testing.T, cluster) (url string, follow func()){
		"direct": func(_ *testing.T, c cluster) (string, func()) { return c.both(), func() {} },
		// The pooler's clients stay connected while another server takes the primary's port.
		"pooled": func(t *testing.T, c cluster) (string, func()) {
			pooler := c.primary.Pooler(pgtest.TransactionMode, "server_login_retry = 0.1")
			t.Cleanup(pooler.Stop)
			return pgtest.Via(c.url, pooler.Port), func() { c.standby.MoveTo(c.primary.Port) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, witness, lease := newCluster(t), testkit.Path(t), pglock.Lease(2*shortLease)
			c.fallBehind(t)
			url, follow := through(t, c)
			a, b, slot := open(t, url, "a", lease), open(t, url, "b", lease), pglock.Slot(time.Now())
			succeeds(t, a.Job("bills", slot))
			first := begin(t, a.Job("job"), witness)
			token := testkit.Receive(t, first.started)

			c.primary.Crash()
			c.standby.Promote()
			follow()
			second := begin(t, b.Job("job"), witness, job.Wait(job.Forever))
			assert.Greater(t, testkit.Receive(t, second.started), token)
			second.succeeds(t)
			_ = ended(t, job.Lost, testkit.Receive(t, first.result))
			assert.ErrorIs(t, outcome(t, job.LockFailed, b.Job("bills", slot)), pglock.ErrUnknownOutcome)
			succeeds(t, b.Job("bills", pglock.Slot(time.Now())))
		})
	}
}

func TestFailoverThatNobodySawDoesNotDoubtTheNextNight(t *testing.T) {
	c := newCluster(t)
	promoted := c.fallBehind(t)
	c.primary.Crash()
	c.standby.Promote()
	sql(t, promoted, `CHECKPOINT`)
	slot := time.Now().Add(2 * time.Second)
	untilSQL(t, promoted, `SELECT now() > '`+slot.Format(time.RFC3339Nano)+`'`, "t")
	succeeds(t, open(t, promoted, "a", pglock.Lease(time.Second)).Job("job", pglock.Slot(slot)))
}

func TestRestoreFromADumpPutsTheSlotInDoubt(t *testing.T) {
	url, lease, slot := database(t), pglock.Lease(shortLease), pglock.Slot(time.Now())
	tool := func(name string, args ...string) {
		code, out := testkit.Run(t, exec.Command(filepath.Join(testkit.Must(pgtest.Find()), name), append(args, "--dbname", url)...))
		require.Zero(t, code, out)
	}
	store, dump := open(t, url, "a", lease), testkit.Path(t)
	succeeds(t, store.Job("job", pglock.Slot(noon)))
	tool("pg_dump", "--format", "custom", "--file", dump)
	tool("vacuumdb", "--full", "--freeze", "--table", "joblock.era") // which moves the row, and forgets nothing
	succeeds(t, store.Job("job", slot))

	tool("pg_restore", "--clean", "--single-transaction", dump)
	assert.ErrorIs(t, outcome(t, job.LockFailed, store.Job("job", slot)), pglock.ErrUnknownOutcome)
	succeeds(t, store.Job("job", pglock.Slot(time.Now())))
}

func TestStartWhileTheSynchronousStandbyIsAwayLeavesNoTrace(t *testing.T) {
	c := newCluster(t).synchronous(t)
	store := open(t, c.url, "a", pglock.Lease(shortLease))
	succeeds(t, store.Job("job"))
	c.standby.Stop()
	assert.ErrorIs(t, outcome(t, job.LockFailed, store.Job("job", pglock.Slot(noon))), pglock.ErrUnreachable)
	require.NoError(t, store.Close()) // as the command does
	c.standby.Start()
	untilSQL(t, c.url, `SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE 'pglock%'`, "0")
	later := open(t, c.url, "b")
	assert.Len(t, status(t, later).Runs, 1)
	succeeds(t, later.Job("job", pglock.Slot(noon)))
}

func TestOnlyAServerThatTakesWritesIsUsed(t *testing.T) {
	c := newCluster(t)
	_ = refused(t, pgtest.Via(c.url, c.standby.Port), "standby; connect to the primary")
	succeeds(t, open(t, pgtest.Via(c.url, c.standby.Port, c.primary.Port), "a").Job("job"))

	c.standby.Promote()
	sql(t, c.url, `ALTER SYSTEM SET default_transaction_read_only = on`)
	sql(t, c.url, `SELECT pg_reload_conf()`)
	untilSQL(t, c.url, `SHOW transaction_read_only`, "on")
	for _, option := range []string{"", "&target_session_attrs=read-write"} {
		succeeds(t, open(t, c.both()+option, "a", pglock.Lease(shortLease)).Job("later"))
	}
	assert.Equal(t, "2", sql(t, pgtest.Via(c.url, c.standby.Port), `SELECT record->>'starts' FROM joblock.job WHERE name = 'later'`))
}

func TestStartOutlastsAnOutage(t *testing.T) {
	server := ownServer(t)
	url := server.Database()
	store := open(t, url, "a", pglock.Lease(time.Second))
	server.Stop()
	waiter := begin(t, store.Job("waits"), testkit.Path(t), job.Wait(time.Minute))

	// This takes the few seconds for which a start without Wait tries: several leases.
	err := outcome(t, job.LockFailed, store.Job("gives up"))
	assert.ErrorContains(t, err, "connection refused")
	assert.ErrorIs(t, err, pglock.ErrUnreachable)
	assert.ErrorIs(t, outcome(t, job.LockFailed, store.Job("gives up"), job.Wait(time.Millisecond)), pglock.ErrUnreachable)

	trier := begin(t, store.Job("tries"), testkit.Path(t))
	opened := testkit.Go(func() error {
		late, err := pglock.Open(t.Context(), url)
		if err != nil {
			return err
		}
		return late.Close()
	})
	server.Start()
	waiter.running(t).succeeds(t)
	trier.running(t).succeeds(t)
	assert.NoError(t, testkit.Receive(t, opened))
	assert.Equal(t, "2", sql(t, url, `SELECT count(*) FROM joblock.run`))
}

func TestHandoverOutlastsARestart(t *testing.T) {
	server := ownServer(t)
	url := server.Database()
	old, next := open(t, url, "old"), open(t, url, "new")
	succeeds(t, next.Job("job"))
	live := begin(t, old.Job("job"), testkit.Path(t)).running(t)
	moved := testkit.Go(func() error { return next.Handover(t.Context(), "job", "new") })
	untilSQL(t, url, `SELECT record->>'gate' FROM joblock.job`, "frozen")

	server.Stop()
	assert.ErrorIs(t, outcome(t, job.LockFailed, next.Job("job")), pglock.ErrUnreachable) // some seconds pass
	server.Start()
	live.succeeds(t)
	require.NoError(t, testkit.Receive(t, moved))
	succeeds(t, next.Job("job"))
}
