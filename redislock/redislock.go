// Package redislock keeps a [ledger.Store] in Redis or Valkey, so that one of
// several hosts runs a job, once for each scheduled time.
//
// Redis may forget what it has confirmed. After a restart, a promotion or a flush
// the store therefore starts nothing for one lease, by when a holder that was
// forgotten has stopped, and a scheduled time that had begun has an unknown outcome
// unless its run is on record. A new server counts as a restarted one. Give all
// hosts of a job the same [ledger.Lease].
//
// Two primaries at once void exclusion: hosts that reach different ones both run.
package redislock

import (
	"errors"

	"github.com/redis/go-redis/v9"

	"github.com/joblock/joblock/ledger"
)

// New returns a store on the client's server, which may be a single one, one that
// Sentinel names, or a cluster. It does not reach for the server; a replica, or a
// server whose maxmemory-policy may drop any key, is refused at each start.
//
// The store uses up to eight connections of the client's pool at a time, and one
// more once a job has waited. Closing the store leaves the client open.
func New(client redis.UniversalClient, opts ...ledger.Option) (*ledger.Store, error) {
	switch client.(type) {
	case nil:
		return nil, errors.New("redislock: the client is nil")
	case *redis.Ring:
		return nil, errors.New("redislock: a Ring moves keys to another server when one is slow, and would let two hosts run a job; use one server, Sentinel or a cluster")
	}
	return ledger.New(newBackend(client), opts...)
}
