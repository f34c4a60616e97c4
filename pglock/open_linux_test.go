package pglock_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock/internal/testing/pgtest"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/pglock"
)

func refused(t *testing.T, dsn, reason string, opts ...pglock.Option) {
	t.Helper()
	_, err := pglock.Open(t.Context(), dsn, opts...)
	require.ErrorContains(t, err, reason, dsn)
	for _, piece := range strings.Split(pgtest.Password, "-") {
		assert.NotContains(t, fmt.Sprintf("%v %+v", err, err), piece, dsn)
	}
}

func TestFirstOpenFromManyHostsAtOnce(t *testing.T) {
	url := database(t)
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
	assert.Equal(t, "1 ok", sql(t, url, `SELECT count(*) || ' ' || min(state) FROM joblock.run`))
}

func TestNewerSchemaIsRefused(t *testing.T) {
	url := database(t)
	store := open(t, url, "a")
	sql(t, url, `UPDATE joblock.version SET version = version + 1`)
	refused(t, url, "upgrade the program")
	assert.ErrorContains(t, outcome(t, job.LockFailed, store.Job("job")), "upgrade the program")
}

func TestPrivileges(t *testing.T) {
	url := database(t)
	as := func(role string) string { return strings.Replace(url, "//postgres:", "//"+role+":", 1) }
	owner, worker := fmt.Sprint("owner", time.Now().UnixNano()), fmt.Sprint("worker", time.Now().UnixNano())
	sql(t, url, fmt.Sprintf(`CREATE ROLE %s LOGIN PASSWORD '%[3]s'; CREATE ROLE %[2]s LOGIN PASSWORD '%[3]s'; ALTER ROLE %[2]s SET statement_timeout = 100`, owner, worker, pgtest.Password))
	refused(t, as(owner), "needs CREATE on the database")
	sql(t, url, `CREATE SCHEMA joblock AUTHORIZATION `+owner)
	first := begin(t, open(t, as(owner), "a").Job("job"), testkit.Path(t)).running(t)

	refused(t, as(worker), "permission denied")
	sql(t, url, fmt.Sprintf(`GRANT USAGE ON SCHEMA joblock TO %s; GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA joblock TO %[1]s`, worker))
	store := open(t, as(worker), "b")
	assert.Equal(t, 75, job.Run(t.Context(), store.Job("job"), nothing, job.Wait(300*time.Millisecond)).ExitCode())
	first.succeeds(t)
	require.NoError(t, store.Handover(t.Context(), "job", "b"))
	succeeds(t, store.Job("new job"))
}

func TestBadArgumentsAreClearAndKeepThePassword(t *testing.T) {
	url := database(t)
	closed := fmt.Sprint("127.0.0.1:", pgtest.FreePort())
	refused(t, "postgres://me:correct-horse@"+closed+"/db", "connection refused")
	refused(t, strings.Replace(url, "horse", "horse2", 1), "password authentication failed")
	refused(t, url, "lease", pglock.Lease(-time.Second))
	refused(t, url, "host name is empty", pglock.Host(" "))
	refused(t, "port=none", "invalid port")
	for _, dsn := range []string{
		"postgres://me:correct-horse@127.0.0.1:port/db", "postgres://me:correct%horse@127.0.0.1/db", "postgres://me:correct/horse@127.0.0.1/db",
		"postgres://me:correct@horse@127.0.0.1/db", "postgres://127.0.0.1:1/correct-horse@127.0.0.1/db", "me:correct-horse@127.0.0.1/db",
		"postgres:/me:correct-horse@127.0.0.1/db?sslmode=disable", "host=127.0.0.1 password=correct horse", "host=127.0.0.1 password = 'correct-horse",
		"host=127.0.0.1 user= password=correct-horse", "host=127.0.0.1 password=correct horse dbname=db",
	} {
		refused(t, dsn, "malformed")
	}
	succeeds(t, open(t, " "+url+"&pool_max_conns=1\r\n", "a").Job("job"))
}

func TestSilentServer(t *testing.T) {
	url := database(t)
	proxy := pgtest.Shared(t).Proxy(t, url)
	proxy.Silence(true)
	refused(t, proxy.URL+"&connect_timeout=1", "timeout")

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := pglock.Open(ctx, proxy.URL)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestStandbyIsRefused(t *testing.T) {
	server := ownServer(t)
	url := server.Database()
	server.Stop()
	testkit.Write(t, filepath.Join(server.Dir, "data", "standby.signal"), "")
	server.Start()
	refused(t, url, "standby; connect to the primary")

	both := fmt.Sprintf("host=127.0.0.1,127.0.0.1 port=%d,%d user=postgres password=%s", server.Port, pgtest.Shared(t).Port, pgtest.Password)
	succeeds(t, open(t, both, "a").Job("job"))
}

func TestPgBouncerIsRefused(t *testing.T) {
	url, server, port := database(t), pgtest.Shared(t), pgtest.FreePort()
	users, config := filepath.Join(testkit.Dir(t), "users"), filepath.Join(testkit.Dir(t), "ini")
	testkit.Write(t, users, fmt.Sprintf("%q %q\n", "postgres", pgtest.Password))
	testkit.Write(t, config, fmt.Sprintf(`[databases]
* = host=127.0.0.1 port=%d
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_file = %s
pool_mode = transaction
`, server.Port, port, users))
	bouncer := server.Command(testkit.Need(t, "/usr/sbin/pgbouncer"), "-q", config)
	bouncer.Stderr = os.Stderr
	testkit.Start(t, bouncer)
	testkit.Until(t, "PgBouncer listens", func() bool {
		conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
		return err == nil && conn.Close() == nil
	})
	refused(t, strings.Replace(url, fmt.Sprint(":", server.Port), fmt.Sprint(":", port), 1), "pooler such as PgBouncer")
}
