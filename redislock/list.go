package redislock

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/joblock/joblock/ledger"
)

func (b *backend) Runs(ctx context.Context, name string, limit int) ([]ledger.Entry, error) {
	texts, err := call(ctx, b.others, func() ([]string, error) {
		return b.client.ZRangeArgs(ctx, redis.ZRangeArgs{Key: runsKey(name), Start: 0, Stop: limit - 1, Rev: true}).Result()
	})
	if err != nil {
		return nil, err
	}
	return decodeAll[ledger.Entry](name, texts)
}

func (b *backend) Steps(ctx context.Context, name string, limit int) ([]ledger.Step, error) {
	texts, err := call(ctx, b.others, func() ([]string, error) { return b.client.LRange(ctx, stepsKey(name), 0, int64(limit)-1).Result() })
	if err != nil {
		return nil, err
	}
	return decodeAll[ledger.Step](name, texts)
}

func decodeAll[T any](name string, texts []string) ([]T, error) {
	all := make([]T, len(texts))
	for i, text := range texts {
		if err := json.Unmarshal([]byte(text), &all[i]); err != nil {
			return nil, damaged(name, err)
		}
	}
	return all, nil
}

func (b *backend) List(ctx context.Context, name string, runs int) (all []ledger.Listing, err error) {
	names := []string{name}
	if name == "" {
		if names, err = call(ctx, b.others, func() ([]string, error) { return b.names(ctx) }); err != nil {
			return nil, err
		}
	}
	all = make([]ledger.Listing, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(laneWidth)
	for i, name := range names {
		group.Go(func() (err error) {
			if all[i], err = b.describe(ctx, name, runs); errors.Is(err, errDamaged) {
				all[i], err = ledger.Listing{Name: name, Err: err}, nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(all, func(l ledger.Listing) bool { return l.Revision == "" && l.Err == nil }), nil
}

func (b *backend) describe(ctx context.Context, name string, runs int) (ledger.Listing, error) {
	r, err := b.eval(ctx, b.others, describeScript, name, runs)
	if err != nil {
		return ledger.Listing{}, err
	}
	var details struct {
		Skips int
		Runs  []ledger.Entry
		Hosts []struct {
			ledger.HostStatus
			SeenMicros int64 `json:"seen_us,string"`
		}
	}
	if err := json.Unmarshal([]byte(r.more[0]), &details); err != nil {
		return ledger.Listing{}, damaged(name, err)
	}
	l := ledger.Listing{Name: name, Snapshot: r.Snapshot, Runs: details.Runs, Tally: ledger.Tally{Skips: details.Skips}}
	for _, host := range details.Hosts {
		host.Seen = time.UnixMicro(host.SeenMicros).UTC()
		l.Tally.Hosts = append(l.Tally.Hosts, host.HostStatus)
	}
	return l, nil
}

// names finds the jobs by their keys, on every primary. An index could not change in
// one step with a job, since in a cluster it would be on another node.
func (b *backend) names(ctx context.Context) (names []string, err error) {
	var mu sync.Mutex
	scan := func(ctx context.Context, server redis.Cmdable) error {
		keys := server.Scan(ctx, 0, jobKey("*"), 1000).Iterator()
		for keys.Next(ctx) {
			mu.Lock()
			names = append(names, jobName(keys.Val()))
			mu.Unlock()
		}
		return keys.Err()
	}
	if cluster, ok := b.client.(*redis.ClusterClient); ok {
		err = cluster.ForEachMaster(ctx, func(ctx context.Context, node *redis.Client) error { return scan(ctx, node) })
	} else {
		err = scan(ctx, b.client)
	}
	slices.Sort(names)
	return slices.Compact(names), err // a scan may give a key twice
}
