package pglock

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/joblock/joblock/job"
)

// joinLastRun adds a job's latest run as "last". No run starts before the one
// ahead of it is settled, so no other run can be live or undecided.
const joinLastRun = `
	LEFT JOIN LATERAL (SELECT * FROM joblock.run WHERE job_id = job.id ORDER BY token DESC LIMIT 1) last ON true`

// lockJob goes first in every transaction that starts a run or changes who may.
// What it protects must be read by later statements: this one's snapshot is from
// before it waited.
const lockJob = `SELECT FROM joblock.job WHERE id = $1 FOR NO KEY UPDATE`

// expireRun makes a run whose lease is over unknown. As an update it waits for a
// renewal that is under way, and none can follow it.
const expireRun = `
	UPDATE joblock.run SET state = 'unknown'
	WHERE job_id = $1 AND token = (SELECT last_token FROM joblock.job WHERE id = $1)
	  AND state = 'running' AND expires <= clock_timestamp()`

// withdrawRun removes the row of a start that was made but not taken up.
const withdrawRun = `
	DELETE FROM joblock.run
	WHERE job_id = $1 AND token = (SELECT last_token FROM joblock.job WHERE id = $1) AND nonce = $2`

// startRun gives a verdict and acts on it. Its arguments are the job, the host,
// the slot, Repeatable, the nonce, the schedule, the PID, the lease, whether the
// caller will wait, the namespace, and whether the caller is arriving.
const startRun = `
	WITH decided AS (
		SELECT job.gate, job.executor, job.last_token + 1 AS next_token,
		       last.token, last.host, last.pid, last.started,
		       last.state = 'unknown' AND last.decision IS NULL AS undecided,
		       CASE
		       WHEN job.gate = 'frozen' OR (job.gate = 'assigned' AND job.executor <> $2) THEN 'refused'
		       WHEN last.state = 'running' THEN 'busy'
		       WHEN last.state = 'unknown' AND last.decision IS NULL AND NOT $4 THEN 'unknown'
		       WHEN $3::timestamptz <= job.pruned_through THEN 'pruned'
		       WHEN EXISTS (SELECT FROM joblock.run WHERE job_id = $1 AND slot = $3
		                    AND coalesce(decision = 'done', state <> 'unknown')) THEN 'done'
		       WHEN $9 AND $11 AND NOT pg_try_advisory_lock($10, $1) THEN 'behind'
		       ELSE 'start'
		       END AS verdict
		FROM joblock.job ` + joinLastRun + ` WHERE job.id = $1
	), repeated AS (
		UPDATE joblock.run SET decision = 'retry' FROM decided
		WHERE verdict = 'start' AND undecided AND job_id = $1 AND run.token = decided.token
	), counted AS (
		UPDATE joblock.job SET last_token = next_token FROM decided WHERE verdict = 'start' AND id = $1
	), inserted AS (
		INSERT INTO joblock.run (job_id, token, nonce, slot, schedule, host, pid, started, expires, state)
		SELECT $1, next_token, $5, $3, nullif($6, ''), $2, $7, clock_timestamp(), clock_timestamp() + $8, 'running'
		FROM decided WHERE verdict = 'start'
	), seen AS (
		INSERT INTO joblock.host AS h (job_id, name, seen, refusals, refused, refused_slot)
		SELECT $1, $2, clock_timestamp(), (gate = 'frozen')::int,
		       CASE WHEN gate = 'frozen' THEN clock_timestamp() END, CASE WHEN gate = 'frozen' THEN $3 END
		FROM decided
		ON CONFLICT (job_id, name) DO UPDATE
		SET seen = excluded.seen, refusals = h.refusals + excluded.refusals,
		    refused = coalesce(excluded.refused, h.refused), refused_slot = coalesce(excluded.refused_slot, h.refused_slot)
	)
	SELECT verdict, gate, coalesce(executor, ''), next_token,
	       coalesce(token, 0), coalesce(host, ''), coalesce(pid, 0), coalesce(clock_timestamp() - started, '0'),
	       CASE WHEN verdict = 'start' OR (verdict = 'busy' AND $9) THEN pg_try_advisory_lock($10, $1) ELSE false END
	FROM decided`

// start starts the run, or says why not. One that is arriving and will wait goes
// behind those that wait already.
func (r *run) start(ctx context.Context, willWait, arriving bool) error {
	connecting, cancel := context.WithTimeout(ctx, 2*answerWithin)
	defer cancel()
	if err := r.connect(connecting); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}

	var (
		batch             pgx.Batch
		verdict, executor string
		gate              Gate
		last              Run
		age               time.Duration
		scheduleText      string
	)
	if r.job.schedule != nil {
		scheduleText = r.job.schedule.text
	}
	batch.Queue(lockJob, r.jobID)
	if r.inDoubt {
		batch.Queue(withdrawRun, r.jobID, r.nonce)
	}
	// A holder frees the advisory lock just before it commits its end.
	batch.Queue(`SELECT FROM joblock.run WHERE job_id = $1 ORDER BY token DESC LIMIT 1 FOR UPDATE`, r.jobID)
	batch.Queue(expireRun, r.jobID)
	batch.Queue(startRun, r.jobID, r.store.host, r.slot, r.job.repeatable, r.nonce, scheduleText, os.Getpid(), r.store.lease, willWait, namespace, arriving).
		QueryRow(into(&verdict, &gate, &executor, &r.token, &last.Token, &last.Host, &last.PID, &age, &r.first))

	// Cancelling this would only leave it in doubt.
	r.renewed, r.inDoubt = time.Now(), true
	if err := r.send(context.WithoutCancel(ctx), answerWithin, &batch); err != nil {
		return err
	}
	r.inDoubt, r.queued = verdict == "start", r.queued || r.first

	switch verdict {
	case "refused":
		if gate == Frozen {
			return fmt.Errorf("%w: it is frozen", ErrNotExecutor)
		}
		return fmt.Errorf("%w: it is assigned to %q, and this is %q", ErrNotExecutor, executor, r.store.host)
	case "busy":
		return &job.BusyError{Holder: last.holder(), Since: time.Now().Add(-age)}
	case "behind":
		return errBehind
	case "unknown":
		return last.unknownOutcome()
	case "pruned":
		return fmt.Errorf("%w, or is older than the runs that are kept: %s", ErrSlotDone, r.slot.UTC().Format(time.RFC3339))
	case "done":
		return fmt.Errorf("%w: %s", ErrSlotDone, r.slot.UTC().Format(time.RFC3339))
	}
	if took := time.Since(r.renewed); took > r.store.lease/3 {
		return unreachable{fmt.Errorf("the start took %v, too much of a lease of %v", took.Round(time.Millisecond), r.store.lease)}
	}
	return ctx.Err()
}
