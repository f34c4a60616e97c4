package peers

import (
	"context"
	"testing"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock/internal/testing/redistest"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/ledger"
	"github.com/joblock/joblock/redislock"
)

// overlapsAcrossARestart restarts the server under one holder, and reports whether a
// second gets in while the first is at work.
func overlapsAcrossARestart(t *testing.T, under func(client *redis.Client, work func(context.Context)) error) (overlap bool) {
	server := redistest.Start(t)
	connect := func() *redis.Client {
		client := redis.NewClient(&redis.Options{Addr: server.Addr})
		t.Cleanup(func() { _ = client.Close() })
		return client
	}
	started, stopped := make(chan bool), make(chan bool)
	over, end := context.WithCancel(t.Context())
	first := testkit.Go(func() error {
		return under(connect(), func(ctx context.Context) {
			defer close(stopped)
			close(started)
			select {
			case <-ctx.Done():
			case <-over.Done():
			}
		})
	})
	testkit.Receive(t, started)
	server.Crash()
	server.Start()
	require.NoError(t, under(connect(), func(context.Context) {
		select {
		case <-stopped:
		default:
			overlap = true
		}
	}))
	end()
	assert.Error(t, testkit.Receive(t, first), "the first holder has lost its lock")
	return overlap
}

// Redsync is the control: it shows that this restart is one that lets two in.
func TestRedsyncLetsTwoInAfterARestart(t *testing.T) {
	assert.True(t, overlapsAcrossARestart(t, func(client *redis.Client, work func(context.Context)) error {
		mutex := redsync.New(goredis.NewPool(client)).NewMutex("job")
		if err := mutex.Lock(); err != nil {
			return err
		}
		valid, cancel := context.WithDeadline(t.Context(), mutex.Until())
		defer cancel()
		work(valid)
		_, err := mutex.Unlock()
		return err
	}))
}

func TestRedislockDoesNot(t *testing.T) {
	assert.False(t, overlapsAcrossARestart(t, func(client *redis.Client, work func(context.Context)) error {
		store := testkit.Must(redislock.New(client, ledger.Lease(2*time.Second)))
		defer store.Close()
		return job.Run(t.Context(), store.Job("job"), func(ctx context.Context) error { work(ctx); return nil }).Err
	}))
}
