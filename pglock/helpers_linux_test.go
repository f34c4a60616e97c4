package pglock_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/testing/pgtest"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/pglock"
)

// shortLease lets leases run out within a test, yet survives a busy machine.
const shortLease = 3 * time.Second

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	testkit.Play(testkit.Roles{
		// hold runs the job until its input or its context ends.
		"hold": func(args []string) {
			store := testkit.Must(pglock.Open(context.Background(), args[0], pglock.Host("child"), pglock.Lease(shortLease)))
			result := job.Run(context.Background(), store.Job("job", pglock.Slot(noon)), func(ctx context.Context) error {
				token, _ := pglock.Token(ctx)
				fmt.Println("token", token)
				select {
				case <-testkit.Go(testkit.Hear):
				case <-ctx.Done():
				}
				return nil
			})
			os.Exit(result.ExitCode())
		},
	})
	defer pgtest.RemoveShared()
	m.Run()
}

var noon = time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)

// database returns the URL of an empty database, and lets t run in parallel.
func database(t *testing.T) string {
	t.Parallel()
	return pgtest.Shared(t).Database()
}

// ownServer is for a test that disturbs its server.
func ownServer(t *testing.T, settings ...string) *pgtest.Server {
	t.Parallel()
	pgtest.Need(t)
	server := pgtest.New(settings...)
	t.Cleanup(server.Remove)
	return server
}

func open(t *testing.T, url, host string, opts ...pglock.Option) *pglock.Store {
	t.Helper()
	store, err := pglock.Open(t.Context(), url, append(opts, pglock.Host(host))...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return store
}

const (
	// leaseEnds is how long after its start a job's last run expires.
	leaseEnds = `(record#>>'{last,expires}')::timestamptz - (record#>>'{last,started}')::timestamptz`

	here           = `(SELECT oid FROM pg_database WHERE datname = current_database())`
	countListeners = `SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND mode = 'ShareLock' AND granted AND database = ` + here
	terminateAll   = `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'pglock' AND datid = ` + here
)

// sql runs statements on a connection of its own, and returns the first value.
func sql(t *testing.T, url, statements string) string {
	t.Helper()
	value, err := trySQL(t, url, statements)
	require.NoError(t, err)
	return value
}

func trySQL(t *testing.T, url, statements string) (string, error) {
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		return "", err
	}
	defer conn.Close(t.Context())
	results, err := conn.PgConn().Exec(t.Context(), statements).ReadAll()
	if err != nil || len(results[0].Rows) == 0 {
		return "", err
	}
	return string(results[0].Rows[0][0]), nil
}

// untilSQL waits until a query gives want.
func untilSQL(t *testing.T, url, query, want string) {
	t.Helper()
	var value string
	defer func() {
		if value != want {
			t.Logf("it last gave %q", value)
		}
	}()
	testkit.Until(t, query+" gives "+want, func() bool {
		value, _ = trySQL(t, url, query)
		if value != want {
			time.Sleep(20 * time.Millisecond) // a connection is dear
		}
		return value == want
	})
}

// untilTried waits until the host b has found a job busy or refused, and so waits for it.
func untilTried(t *testing.T, url string) {
	t.Helper()
	untilSQL(t, url, `SELECT count(*) > 0 FROM joblock.host WHERE name = 'b'`, "t")
}

func nothing(context.Context) error { return nil }
func fail(context.Context) error    { return errors.New("boom") }

// outcome requires that running an empty job under l ends as wanted.
func outcome(t *testing.T, want job.Outcome, l job.Locker, opts ...job.Option) error {
	t.Helper()
	return ended(t, want, job.Run(t.Context(), l, nothing, opts...))
}

func ended(t *testing.T, want job.Outcome, r job.Result) error {
	t.Helper()
	require.Equal(t, want.String(), r.Outcome.String(), "%v", r.Err)
	return r.Err
}

func succeeds(t *testing.T, l job.Locker, opts ...job.Option) {
	t.Helper()
	r := job.Run(t.Context(), l, nothing, opts...)
	require.NoError(t, errors.Join(r.Err, r.ReleaseErr))
}

// holder is a run in this process. It lasts until finish, or its context ends.
type holder struct {
	started chan int64 // its token
	result  <-chan job.Result
	finish  func()
}

// begin starts a run. While inside it keeps a file at witness, which must not
// be there already.
func begin(t *testing.T, l job.Locker, witness string, opts ...job.Option) *holder {
	finished := make(chan struct{})
	h := &holder{started: make(chan int64, 1), finish: sync.OnceFunc(func() { close(finished) })}
	h.result = testkit.Go(func() job.Result {
		return job.Run(t.Context(), l, func(ctx context.Context) error {
			if err := os.Mkdir(witness, 0o755); err != nil {
				t.Error("overlap: ", err)
			}
			token, _ := pglock.Token(ctx)
			h.started <- token
			select {
			case <-finished:
			case <-ctx.Done():
			}
			return os.Remove(witness)
		}, opts...)
	})
	return h
}

func (h *holder) running(t *testing.T) *holder {
	t.Helper()
	select {
	case <-h.started:
	case r := <-h.result:
		t.Fatal("the job did not start: ", r.Err)
	case <-time.After(testkit.Patience):
		t.Fatal("the job did not start")
	}
	return h
}

func (h *holder) succeeds(t *testing.T) {
	t.Helper()
	h.finish()
	r := testkit.Receive(t, h.result)
	require.NoError(t, errors.Join(r.Err, r.ReleaseErr))
}

// outlast has l try for longer than a lease, in vain.
func outlast(t *testing.T, l job.Locker) {
	t.Helper()
	require.ErrorIs(t, outcome(t, job.Skipped, l, job.Wait(shortLease+shortLease/3)), joblock.ErrBusy)
}

// crash leaves a run for the slot noon whose holder was killed.
func crash(t *testing.T, url string) {
	t.Helper()
	p := testkit.Start(t, testkit.Self("hold", url))
	require.Contains(t, p.Line(), "token")
	p.Kill()
}

func status(t *testing.T, store *pglock.Store) pglock.Status {
	t.Helper()
	status, err := store.Status(t.Context(), "job")
	require.NoError(t, err)
	return status
}
