package pglock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/joblock/joblock/job"
)

var (
	errExpired = errors.New("the lease expired")
	errHeldUp  = errors.New("this process was held up")
)

func (r *run) Context(ctx context.Context) context.Context {
	return context.WithValue(ctx, tokenKey{}, r.token)
}

// Keep renews the lease. The server counts the lease from when a request arrives
// and we from when it was sent, so ours ends first.
func (r *run) Keep(ctx context.Context) error {
	sixth := r.store.lease / 6
	trouble := errHeldUp
	for pause := sixth - time.Since(r.renewed); sleep(ctx, pause) == nil; {
		left := 3*sixth - time.Since(r.renewed)
		if left <= 0 {
			return &job.LostError{Deadline: r.renewed.Add(5 * sixth), Err: fmt.Errorf("the lease could not be renewed: %w", trouble)}
		}
		switch trouble = r.renew(min(left, sixth)); {
		case errors.Is(trouble, errExpired):
			return &job.LostError{Deadline: time.Now(), Err: trouble}
		case trouble != nil:
			pause = min(sixth/5, 3*sixth-time.Since(r.renewed))
		default:
			pause, trouble = sixth-time.Since(r.renewed), errHeldUp
		}
	}
	return nil
}

// renew also takes the advisory lock again, in case the connection is a new one.
func (r *run) renew(within time.Duration) error {
	var (
		batch pgx.Batch
		live  bool
	)
	batch.Queue(`
		WITH renewed AS (
			UPDATE joblock.run SET expires = clock_timestamp() + $3
			WHERE job_id = $1 AND token = $2 AND state = 'running' AND expires > clock_timestamp()
			RETURNING pg_try_advisory_lock($4, $1)
		) SELECT EXISTS (SELECT FROM renewed)`, r.jobID, r.token, r.store.lease, namespace).QueryRow(into(&live))
	sent := time.Now()
	if err := r.send(context.Background(), within, &batch); err != nil {
		return err
	}
	if !live {
		return errExpired
	}
	r.renewed = sent
	return nil
}

// Release records the outcome. It may do so late, as long as nothing has been
// decided or started since, and twice, if the first answer did not arrive.
func (r *run) Release(outcome job.Outcome) error {
	defer r.close()
	state := Failed
	if outcome == job.Succeeded {
		state = OK
	}
	var inTime *bool // nil if it was too late to record
	ctx := context.Background()
	err := r.store.persist(ctx, r.renewed.Add(r.store.lease), func() error {
		var batch pgx.Batch
		batch.Queue(`
			WITH finished AS (
				UPDATE joblock.run SET state = $3, outcome = $4, ended = coalesce(ended, clock_timestamp())
				WHERE job_id = $1 AND token = $2 AND (decision IS NULL OR ended IS NOT NULL)
				RETURNING ended < expires AS in_time
			) SELECT (SELECT in_time FROM finished)`, r.jobID, r.token, state, outcome.String()).QueryRow(into(&inTime))
		batch.Queue(unlock)
		return r.send(ctx, min(max(r.store.lease/3, time.Second), answerWithin), &batch)
	})
	switch {
	case err != nil:
		return fmt.Errorf("pglock: job %q: cannot record the end of run %d, so its outcome may become unknown: %w", r.job.name, r.token, err)
	case inTime == nil:
		return &job.LostError{Err: fmt.Errorf("%w, and run %d has been decided without its outcome", errExpired, r.token)}
	case !*inTime:
		return &job.LostError{Err: fmt.Errorf("%w before run %d ended", errExpired, r.token)}
	}
	if r.token%pruneEvery == 0 {
		r.prune()
	}
	return nil
}

const (
	keptRuns   = 1000
	pruneEvery = 64 // runs
)

// prune removes the job's oldest runs and the hosts that have left it. A failure
// is made good next time.
func (r *run) prune() {
	var batch pgx.Batch
	batch.Queue(lockJob, r.jobID)
	// A slot in the future stays, or every slot before it would count as done.
	batch.Queue(`
		WITH pruned AS (
			DELETE FROM joblock.run WHERE job_id = $1 AND token = ANY (ARRAY(
				SELECT token FROM joblock.run WHERE job_id = $1 AND token <= $2 AND (slot IS NULL OR slot < now())
				ORDER BY token LIMIT $3))
			RETURNING slot
		) UPDATE joblock.job SET pruned_through = greatest(pruned_through, (SELECT max(slot) FROM pruned)) WHERE id = $1`,
		r.jobID, r.token-keptRuns, 4*pruneEvery)
	batch.Queue(`
		DELETE FROM joblock.host USING joblock.job
		WHERE job_id = $1 AND job.id = $1 AND seen < now() - interval '90 days' AND host.name IS DISTINCT FROM executor`, r.jobID)
	_ = r.send(context.Background(), answerWithin, &batch)
}
