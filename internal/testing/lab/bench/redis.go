//go:build linux

package main

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"

	"github.com/joblock/joblock/internal/testing/redistest"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/ledger"
	"github.com/joblock/joblock/redislock"
)

const (
	onRedis      = "redislock"
	redsyncPeer  = "redsync"
	commandsRate = "commands a second"
)

var (
	redisClientAt = onceForEach(func(addr string) (*redis.Client, error) {
		if addr, ok := strings.CutPrefix(addr, distant); ok {
			return redis.NewClient(&redis.Options{Addr: addr, Dialer: dialDistant}), nil
		}
		return redis.NewClient(&redis.Options{Addr: addr}), nil
	})
	redsyncAt = onceForEach(func(addr string) (*redsync.Redsync, error) {
		return redsync.New(goredis.NewPool(redisClientAt(addr))), nil
	})

	// The lease is short because a new server starts nothing for that long.
	redisStoreAt = onceForEach(func(addr string) (*ledger.Store, error) {
		return redislock.New(redisClientAt(addr), ledger.Lease(2*time.Second))
	})
)

// distant before an address adds half a millisecond to each request, which stands in
// for a network.
const distant = "distant:"

type distantConn struct{ net.Conn }

func dialDistant(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	return distantConn{conn}, err
}

func (c distantConn) Write(request []byte) (int, error) {
	nap(500 * time.Microsecond)
	return c.Conn.Write(request)
}

// These lockers take a server's address for a path.
func init() {
	lockers[onRedis] = withJob(func(addr string) job.Locker { return redisStoreAt(addr).Job("job") })
	lockers[redsyncPeer] = func(ctx context.Context, addr string, inside func()) {
		mutex := redsyncAt(addr).NewMutex("job")
		testkit.Check(mutex.LockContext(ctx))
		inside()
		testkit.Must(mutex.UnlockContext(ctx))
	}
	groups = append(groups, redisExperiments)
}

func redisExperiments() []experiment {
	var few, many, far string
	withJobs := func(addr *string, jobs int) (remove func()) {
		server := redistest.New()
		*addr = server.Addr
		for i := range jobs {
			runs(redisStoreAt(*addr).Job(fmt.Sprint(i)), job.Succeeded)()
		}
		return server.Remove
	}
	free := func(name string, addr *string) func() figures {
		return timed(func() { lockers[name](live, *addr, func() {}) })
	}
	list := func(addr *string) func() figures {
		return timed(func() { testkit.Must(redisStoreAt(*addr).List(live)) })
	}
	const settle = 8 * time.Millisecond

	return []experiment{{
		name: "Redis",
		prepare: func() func() {
			removeFew, removeMany := withJobs(&few, 100), withJobs(&many, 1000)
			far = distant + few
			return func() { removeFew(); removeMany() }
		},
		subjects: map[string]func() figures{
			"redislock hand-off": func() figures { return handOff(onRedis, few, 60, settle, time.Millisecond) },
			"redsync hand-off":   func() figures { return handOff(redsyncPeer, few, 7, settle, 250*time.Millisecond) },
			"redislock run":      free(onRedis, &few), "redsync lock and unlock": free(redsyncPeer, &few),
			"redislock run, 0.5 ms away": free(onRedis, &far), "redsync, 0.5 ms away": free(redsyncPeer, &far),
			"redislock run, 1,000 jobs": free(onRedis, &many),
			"List, 100 jobs":            list(&few), "List, 1,000 jobs": list(&many),
		},
		rows: []row{
			{medianUS, "redislock hand-off", "redsync hand-off", timesBetter(50)},
			{perCall, "redislock run", "redsync lock and unlock", atMost(2.5)},
			{perCall, "redislock run, 0.5 ms away", "redsync, 0.5 ms away", atMost(1.2)},
			{perCall, "redislock run, 1,000 jobs", "redislock run", target{}},
			{perCall, "List, 1,000 jobs", "List, 100 jobs", target{}},
		},
	}, {
		// These are counts, and take long, so the first round's stand for all.
		name:     "Redis while one waits",
		subjects: map[string]func() figures{onRedis: sync.OnceValue(redislockWaits), redsyncPeer: sync.OnceValue(redsyncWaits)},
		rows:     []row{{commandsRate, onRedis, redsyncPeer, timesBetter(10)}},
	}}
}

// countCommands counts what the server executes while wait is waiting, with the
// commands inside scripts. The window is as long as a waiter's longest sleep.
func countCommands(server *redistest.Server, wait func(context.Context)) figures {
	const window = 10 * time.Second
	ctx, cancel := context.WithCancel(live)
	var waiter sync.WaitGroup
	defer waiter.Wait()
	defer cancel()
	waiter.Go(func() { wait(ctx) })
	count := func() int { return testkit.Must(strconv.Atoi(server.Info("total_commands_processed"))) }
	time.Sleep(500 * time.Millisecond)
	before := count()
	time.Sleep(window)
	return figures{commandsRate: float64(count()-before-1) / window.Seconds()} // the first count is one
}

func redislockWaits() figures {
	server := redistest.New()
	defer server.Remove()
	// The holder does not renew, so its lease has to outlast the count.
	l := testkit.Must(redislock.New(redisClientAt(server.Addr), ledger.Lease(12*time.Second))).Job("job")
	defer testkit.Must(l.Acquire(live, 0)).Release(job.Succeeded)
	return countCommands(server, func(ctx context.Context) {
		_, err := l.Acquire(ctx, job.Forever)
		expect(err != nil && ctx.Err() != nil, err)
	})
}

func redsyncWaits() figures {
	server := redistest.New()
	defer server.Remove()
	testkit.Check(redsyncAt(server.Addr).NewMutex("job", redsync.WithExpiry(time.Minute)).Lock())
	return countCommands(server, func(ctx context.Context) {
		for ctx.Err() == nil { // it gives up after 32 tries
			expect(redsyncAt(server.Addr).NewMutex("job").LockContext(ctx) != nil)
		}
	})
}
