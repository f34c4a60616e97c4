package pglock_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock/internal/testing/pgtest"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/pglock"
)

func refused(t *testing.T, dsn, reason string, opts ...pglock.Option) error {
	t.Helper()
	_, err := pglock.Open(t.Context(), dsn, opts...)
	require.ErrorContains(t, err, reason, dsn)
	for _, piece := range strings.Split(pgtest.Password, "-") {
		assert.NotContains(t, fmt.Sprintf("%v %+v", err, err), piece, dsn)
	}
	return err
}

func TestFirstOpenFromManyHostsAtOnce(t *testing.T) {
	eachRoute(t, firstOpen)
}

func firstOpen(t *testing.T, url string) {
	sql(t, url, `DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET default_transaction_isolation = serializable', current_database()); END $$`)
	var group sync.WaitGroup
	for host := range 20 {
		group.Go(func() {
			store, err := pglock.Open(t.Context(), url, pglock.Host(fmt.Sprint(host)))
			if assert.NoError(t, err) {
				defer store.Close()
				r := job.Run(t.Context(), store.Job("job", pglock.Slot(noon)), nothing)
				assert.Contains(t, []job.Outcome{job.Succeeded, job.Skipped}, r.Outcome, r.Err)
			}
		})
	}
	group.Wait()
	assert.Equal(t, "1 ok", sql(t, url, `SELECT count(*) || ' ' || min(document->>'state') FROM joblock.run`))
}

func TestNewerSchemaIsRefused(t *testing.T) {
	url := database(t)
	store := open(t, url, "a")
	sql(t, url, `UPDATE joblock.version SET version = version + 1`)
	_ = refused(t, url, "upgrade the program")
	assert.ErrorContains(t, outcome(t, job.LockFailed, store.Job("job")), "upgrade the program")
}

func TestPrivileges(t *testing.T) {
	url := database(t)
	as := func(role string) string { return strings.Replace(url, "//postgres:", "//"+role+":", 1) }
	owner, worker := fmt.Sprint("owner", time.Now().UnixNano()), fmt.Sprint("worker", time.Now().UnixNano())
	sql(t, url, fmt.Sprintf(`CREATE ROLE %s LOGIN PASSWORD '%[3]s'; CREATE ROLE %[2]s LOGIN PASSWORD '%[3]s'; ALTER ROLE %[2]s SET statement_timeout = 100`, owner, worker, pgtest.Password))
	_ = refused(t, as(owner), "needs CREATE on the database")
	sql(t, url, `CREATE SCHEMA joblock AUTHORIZATION `+owner)
	first := begin(t, open(t, as(owner), "a").Job("job"), testkit.Path(t)).running(t)

	_ = refused(t, as(worker), "permission denied")
	sql(t, url, fmt.Sprintf(`GRANT USAGE ON SCHEMA joblock TO %s; GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA joblock TO %[1]s`, worker))
	store := open(t, as(worker), "b")
	assert.Equal(t, 75, job.Run(t.Context(), store.Job("job"), nothing, job.Wait(300*time.Millisecond)).ExitCode())
	first.succeeds(t)
	require.NoError(t, store.Handover(t.Context(), "job", "b"))
	succeeds(t, store.Job("new job"))
}

func TestBadArgumentsAreClearAndKeepThePassword(t *testing.T) {
	url := database(t)
	closed := fmt.Sprint("127.0.0.1:", testkit.FreePort())
	_ = refused(t, "postgres://me:correct-horse@"+closed+"/db", "connection refused")
	_ = refused(t, strings.Replace(url, "horse", "horse2", 1), "password authentication failed")
	_ = refused(t, url, "lease", pglock.Lease(-time.Second))
	_ = refused(t, url, "host name is empty", pglock.Host(" "))
	_ = refused(t, url+"&Password="+pgtest.Password, "malformed")
	succeeds(t, open(t, " "+url+"&pool_max_conns=1\r\n", "a").Job("job"))
}

func TestOpenConfigUsesAnApplicationsSettingsAndNotItsPool(t *testing.T) {
	url := database(t)
	config := testkit.Must(pgxpool.ParseConfig(strings.Replace(url, pgtest.Password, "expired", 1) + "&pool_max_conns=1&application_name=shop"))
	config.BeforeConnect = func(_ context.Context, c *pgx.ConnConfig) error {
		c.Password = pgtest.Password // as for a cloud's short-lived token
		return nil
	}
	var greeted atomic.Bool
	config.AfterConnect = func(_ context.Context, c *pgx.Conn) error {
		if c.Config().RuntimeParams["application_name"] == "pglock shop" {
			greeted.Store(true)
		}
		return nil
	}
	pool := testkit.Must(pgxpool.NewWithConfig(t.Context(), config))
	defer pool.Close()
	defer testkit.Must(pool.Acquire(t.Context())).Release()

	store := testkit.Must(pglock.OpenConfig(t.Context(), config))
	defer store.Close()
	succeeds(t, store.Job("job"))
	assert.True(t, greeted.Load())
	assert.Equal(t, "shop", config.ConnConfig.RuntimeParams["application_name"])

	for _, bad := range []*pgxpool.Config{nil, {}, {ConnConfig: &pgx.ConnConfig{}}} {
		_, err := pglock.OpenConfig(t.Context(), bad)
		assert.ErrorContains(t, err, "pgxpool.ParseConfig")
	}
}

func TestSilentServer(t *testing.T) {
	url := database(t)
	proxy := pgtest.NewProxy(t, url)
	proxy.Silence(true)
	assert.ErrorIs(t, refused(t, proxy.URL+"&connect_timeout=1", "timeout"), pglock.ErrUnreachable)

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := pglock.Open(ctx, proxy.URL)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}
