package pglock

import (
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"
)

// backend is a [driver.Backend] in the schema joblock. It reads in read.go, writes in
// write.go and wakes waiters in watch.go.
//
// It has four connections at most: one for renewals, so that they never wait
// behind other work, one for the watcher, and two for all the rest.
type backend struct {
	*watcher
	namespace      namespace
	work, renewing *pool

	loads, writes, renewals batcher
}

func newBackend(config *pgxpool.Config) *backend {
	config = ownConfig(config)
	b := &backend{namespace: defaultNamespace, work: newPool(config, 2), renewing: newPool(config, 1), watcher: newWatcher(newPool(config, 1))}
	// A server that is crowded can be slower to connect than a renewal may be. One that takes
	// no new connection, as after a change of the password, still has to hear of a run's end.
	b.renewing.donor, b.work.reserve = b.work, b.renewing
	b.loads.pool, b.writes.pool, b.renewals.pool = b.work, b.work, b.renewing
	return b
}

func (*backend) String() string { return "pglock" }

func (b *backend) Locate(job string) string {
	return fmt.Sprintf("the schema %s, under the name %q", b.namespace, job)
}

func (b *backend) Close() error {
	b.close()
	b.work.close()
	b.renewing.close()
	return nil
}
