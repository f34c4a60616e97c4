package ledger_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/ledger"
)

// roles are the second processes. A file adds its own when it is initialized.
var roles = testkit.Roles{}

func TestMain(m *testing.M) {
	testkit.Play(roles)
	m.Run()
}

var errJob = errors.New("the job failed")

func succeed(context.Context) error { return nil }
func fail(context.Context) error    { return errJob }

func untilStopped(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func run(l job.Locker, fn func(context.Context) error, opts ...job.Option) job.Result {
	return job.Run(context.Background(), l, fn, append(opts, job.Logger(slog.New(slog.DiscardHandler)))...)
}

// slot returns the option for the nth of some slots that are long past.
func slot(n int) ledger.JobOption { return ledger.Slot(time.Unix(int64(n)*60, 0)) }

func openDir(t *testing.T, path string, opts ...ledger.Option) *ledger.Store {
	t.Helper()
	store, err := ledger.Dir(path, opts...)
	require.NoError(t, err)
	return store
}

// statusOf returns the status of the job j.
func statusOf(t *testing.T, store *ledger.Store) ledger.Status {
	t.Helper()
	status, err := store.Status(t.Context(), "j")
	require.NoError(t, err)
	return status
}

// runsOf returns all runs of the job j.
func runsOf(t *testing.T, store *ledger.Store) []ledger.Run {
	t.Helper()
	history, err := store.History(t.Context(), "j", 1e6)
	require.NoError(t, err)
	return history.Runs
}

func acquire(t *testing.T, l job.Locker) job.Held {
	t.Helper()
	held, err := l.Acquire(t.Context(), 0)
	require.NoError(t, err)
	return held
}
