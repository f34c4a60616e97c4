package pglock

import (
	"context"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/joblock/joblock/ledger"
)

// backend is a [ledger.Backend] in the tables of schema.sql. It reads in read.go,
// writes in write.go and wakes waiters in watch.go.
//
// It has four connections at most: one for renewals, so that they never wait
// behind other work, one for the watcher, and two for all the rest.
type backend struct {
	work, renewing *pool
	watcher        *watcher

	loads            batcher[string, ledger.Snapshot]
	writes, renewals batcher[ledger.Change, written]

	countsSkips bool // the table job has the column skips; fixed by setUp
}

func newBackend(config *pgxpool.Config) *backend {
	config = ownConfig(config)
	b := &backend{work: newPool(config, 2), renewing: newPool(config, 1), watcher: newWatcher(newPool(config, 1))}
	b.loads.send = func(ctx context.Context, names []string) ([]ledger.Snapshot, error) { return load(ctx, b.work, names) }
	b.writes.send = func(ctx context.Context, changes []ledger.Change) ([]written, error) {
		return b.write(ctx, b.work, changes)
	}
	b.renewals.send = func(ctx context.Context, changes []ledger.Change) ([]written, error) {
		return b.write(ctx, b.renewing, changes)
	}
	return b
}

func (*backend) String() string { return "pglock" }

func (b *backend) Watch(ctx context.Context, name string) (<-chan struct{}, error) {
	return b.watcher.watch(ctx, name), nil
}

func (b *backend) Close() error {
	b.watcher.close()
	b.work.close()
	b.renewing.close()
	return nil
}
