package redislock_test

import (
	"context"
	"log/slog"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock/internal/testing/redistest"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/ledger"
	"github.com/joblock/joblock/redislock"
)

func TestMain(m *testing.M) {
	logging.Disable()
	m.Run()
}

const lease = 2 * time.Second

// site is a server, and hosts that reach it under a name that can be moved to another.
type site struct {
	*testing.T
	server atomic.Pointer[redistest.Server]
}

func newSite(t *testing.T) *site {
	t.Parallel()
	s := &site{T: t}
	s.server.Store(redistest.Start(t))
	return s
}

func (s *site) primary() *redistest.Server { return s.server.Load() }

func (s *site) dial(ctx context.Context, network, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, s.primary().Addr)
}

// client has go-redis's default settings.
func (s *site) client() *redis.Client {
	return closing(s.T, redis.NewClient(&redis.Options{Addr: s.primary().Addr, Dialer: s.dial}))
}

func (s *site) host(name string) *ledger.Store { return open(s.T, s.client(), name) }

func open(t *testing.T, client redis.UniversalClient, host string) *ledger.Store {
	store, err := redislock.New(client, ledger.Host(host), ledger.Lease(lease))
	require.NoError(t, err)
	return closing(t, store)
}

func closing[T interface{ Close() error }](t *testing.T, c T) T {
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	return c
}

var unlogged = job.Logger(slog.New(slog.DiscardHandler))

// run runs an empty job, and returns its token, or 0 if it did not start.
func run(t *testing.T, l job.Locker, opts ...job.Option) (token int64, r job.Result) {
	r = job.Run(t.Context(), l, func(ctx context.Context) error {
		token, _ = ledger.Token(ctx)
		return nil
	}, append(opts, unlogged)...)
	return token, r
}

func succeed(t *testing.T, l job.Locker, opts ...job.Option) (token int64) {
	t.Helper()
	token, r := run(t, l, opts...)
	require.NoError(t, r.Err)
	require.NoError(t, r.ReleaseErr)
	return token
}

// holder is a run that goes on until it is told to end, or loses its lock. After a
// loss it needs a moment to stop, as a real job does.
type holder struct {
	token   int64
	working atomic.Bool // the witness of exclusion
	end     func()
	result  <-chan job.Result
}

func hold(t *testing.T, l job.Locker) *holder {
	t.Helper()
	told, end := context.WithCancel(context.Background())
	h, started := &holder{end: end}, make(chan bool, 2)
	t.Cleanup(end)
	h.result = testkit.Go(func() job.Result {
		defer close(started)
		return job.Run(t.Context(), l, func(ctx context.Context) error {
			h.token, _ = ledger.Token(ctx)
			h.working.Store(true)
			defer h.working.Store(false)
			started <- true
			select {
			case <-told.Done():
			case <-ctx.Done():
				time.Sleep(lease / 10)
			}
			return nil
		}, unlogged)
	})
	if !testkit.Receive(t, started) {
		t.Fatal((<-h.result).Err)
	}
	return h
}

func (h *holder) finish(t *testing.T) job.Result {
	h.end()
	return testkit.Receive(t, h.result)
}
