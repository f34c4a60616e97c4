package redislock_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/ledger"
	"github.com/joblock/joblock/redislock"
)

// TestBackend checks that the holder stops within its lease.
func TestAStalledServer(t *testing.T) {
	s := newSite(t)
	slot := ledger.Slot(time.Now().Add(3 * time.Second)) // after the server began
	// This client would wait for an answer for ever, so only the store can stop the holder.
	patient := closing(t, redis.NewClient(&redis.Options{Addr: s.primary().Addr, ReadTimeout: -1}))
	old := hold(t, open(t, patient, "a").Job("job", slot))
	resume := s.primary().Stall()
	rival := testkit.Go(func() job.Result { _, r := run(t, s.host("b").Job("job", slot), job.Wait(job.Forever)); return r })

	testkit.Until(t, "the holder has stopped", func() bool { return !old.working.Load() })
	time.Sleep(lease) // for the lease to expire by the server's clock
	resume()

	assert.Equal(t, job.Lost, testkit.Receive(t, old.result).Outcome)
	r := testkit.Receive(t, rival)
	assert.Contains(t, []job.Outcome{job.Skipped, job.LockFailed}, r.Outcome, "the slot has had its run")
	assert.Greater(t, succeed(t, s.host("b").Job("job", ledger.Repeatable())), old.token)
}

// flaky is a connection that breaks at random, before a request or before its answer.
type flaky struct {
	net.Conn
	breaks func() bool
}

func (c flaky) Write(request []byte) (int, error) {
	if c.breaks() {
		_ = c.Close()
		return 0, io.EOF
	}
	return c.Conn.Write(request)
}

func (c flaky) Read(answer []byte) (int, error) {
	n, err := c.Conn.Read(answer)
	if c.breaks() {
		_ = c.Close()
		return 0, io.EOF
	}
	return n, err
}

func TestDroppedConnections(t *testing.T) {
	t.Parallel()
	for name, retries := range map[string]int{"go-redis sends again": 0, "the store sends again": -1} {
		t.Run(name, func(t *testing.T) {
			const hosts, slots = 4, 100
			s := newSite(t)
			var (
				mu        sync.Mutex
				random    = rand.New(rand.NewPCG(1, 2))
				dropped   int
				inside    atomic.Int32
				lastToken atomic.Int64
				ran       [slots]atomic.Int32
				group     sync.WaitGroup
			)
			breaks := func() bool {
				mu.Lock()
				defer mu.Unlock()
				if random.IntN(40) > 0 {
					return false
				}
				dropped++
				return true
			}
			dial := func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := s.dial(ctx, network, address)
				return flaky{conn, breaks}, err
			}
			first := time.Now().Add(3 * time.Second) // after the server began
			for host := range hosts {
				store := open(t, closing(t, redis.NewClient(&redis.Options{Addr: s.primary().Addr, Dialer: dial, MaxRetries: retries})), fmt.Sprint(host))
				group.Go(func() {
					for i := range slots {
						r := job.Run(t.Context(), store.Job("job", ledger.Slot(first.Add(time.Duration(i)*time.Microsecond))), func(ctx context.Context) error {
							assert.EqualValues(t, 1, inside.Add(1))
							defer inside.Add(-1)
							token, _ := ledger.Token(ctx)
							assert.Less(t, lastToken.Swap(token), token)
							ran[i].Add(1)
							time.Sleep(time.Millisecond)
							return nil
						}, job.Wait(job.Forever), unlogged)
						assert.Zero(t, r.ExitCode(), "%v %v", r.Err, r.ReleaseErr)
					}
				})
			}
			group.Wait()
			for i := range ran {
				assert.EqualValues(t, 1, ran[i].Load(), "slot %d", i)
			}
			mu.Lock()
			defer mu.Unlock()
			assert.Greater(t, dropped, 20)
		})
	}
}

func TestAWatcherIsWokenAfterItsConnectionBroke(t *testing.T) {
	s := newSite(t)
	changes, err := closing(t, redislock.NewBackend(s.client())).Watch(t.Context(), "job")
	require.NoError(t, err)
	testkit.Receive(t, changes) // the subscription is confirmed
	s.primary().Do("CLIENT", "KILL", "TYPE", "pubsub")
	testkit.Receive(t, changes) // for any message that it missed
	succeed(t, s.host("a").Job("job"))
	testkit.Receive(t, changes)
}
