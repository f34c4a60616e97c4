package ledger

import (
	"context"

	"github.com/joblock/joblock/job"
)

// liveness is how a run shows others that it is live: by a lease on a server, in
// lease.go, or by a file lock under Dir, in filelock.go. The rules are the same for both.
type liveness interface {
	// probe is called for a view whose last run is on record as live. If that run's
	// process can be seen to be gone, it calls v.abandon.
	probe(ctx context.Context, v *view) error

	// newClaim returns the claim for a new attempt. It may first wait behind other
	// goroutines that want the same job.
	newClaim(ctx context.Context, a *attempt) claim
}

// A claim is the part of an attempt that differs between leases and file locks. A try
// calls inform, ready, cover and hold in that order, and await comes between tries.
type claim interface {
	// inform adds to a view what only the claim knows of the last run.
	inform(v *view)

	// ready returns errNotReady if a start that the rules allow has to await first.
	ready(v *view) error

	// await waits until the obstacle may have gone. That is errNotReady, or a live run.
	// It returns an error, usually the obstacle, if the caller does not wait for that.
	await(ctx context.Context, obstacle error) error

	// cover gives a run that is about to be stored its lease, where runs have one.
	cover(v *view, run *entry)

	// hold returns the job.Held for a run that has been stored, which takes over the lock file
	// or the lease.
	hold(run *held) (job.Held, error)

	// yield gives up the lock file or the place in the queue, so that others can get by.
	yield()

	// close ends the attempt.
	close()
}
