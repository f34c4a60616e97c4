package pglock

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/job"
)

const (
	// longestSleep is how long a waiter stays in the server's queue before it
	// looks at the job again. That is how it notices a dead connection, or a
	// holder of the advisory lock that is not running the job.
	longestSleep = 10 * time.Second
	// pollEvery paces a look at a run that no advisory lock stands for.
	pollEvery = 100 * time.Millisecond
)

// errBehind means that the job could start, but a waiter was there first.
var errBehind = errors.New("behind a waiter")

const unlock = `SELECT pg_advisory_unlock_all()`

// run is one attempt to run a job, and then the run.
//
// The run's row alone decides who may start: a server that restarts forgets an
// advisory lock before its holder hears of it. The holder also has an advisory
// lock, but only so that waiters can sleep on it.
type run struct {
	session
	job   *locker
	jobID int32
	slot  *time.Time
	nonce int64

	queued  bool // the connection may have the advisory lock
	first   bool // it had it at the last start
	inDoubt bool // there may be a row for a run that will not happen

	token   int64
	renewed time.Time // when the last answered request for the lease was sent
}

func newRun(l *locker) *run {
	return &run{session: session{store: l.store}, job: l, slot: l.slot, nonce: rand.Int64()}
}

func (r *run) acquire(ctx context.Context, wait time.Duration) error {
	began := time.Now()
	if err := r.store.persist(ctx, began, func() error { return r.register(ctx) }); err != nil {
		return err
	}
	for arriving := true; ; arriving = false {
		// A waiter outlasts a restart of the server.
		left := wait - time.Since(began)
		err := r.store.persist(ctx, time.Now().Add(min(left, r.store.lease)), func() error { return r.start(ctx, left > 0, arriving) })
		if left = wait - time.Since(began); err != errBehind && (!errors.Is(err, joblock.ErrBusy) || left <= 0) {
			return err
		}
		if r.first {
			// The holder is without the advisory lock. Leave it for its next renewal.
			var batch pgx.Batch
			batch.Queue(unlock)
			if err = r.send(ctx, answerWithin, &batch); err == nil {
				err = sleep(ctx, min(left, pollEvery))
			}
		} else {
			err = r.queue(ctx, max(0, min(left, longestSleep, r.store.lease/3)))
		}
		if err != nil && !errors.As(err, new(unreachable)) {
			return err
		}
	}
}

// register finds or makes the job's row, and settles the slot.
func (r *run) register(ctx context.Context) error {
	var (
		batch        pgx.Batch
		version      int
		now          time.Time
		lastSlot     *time.Time
		lastSchedule *string
	)
	// The WHERE keeps a job that exists from using up an id.
	batch.Queue(`
		INSERT INTO joblock.job (name) SELECT $1::text
		WHERE NOT EXISTS (SELECT FROM joblock.job WHERE name = $1)
		ON CONFLICT DO NOTHING`, r.job.name)
	batch.Queue(`
		SELECT job.id, (SELECT version FROM joblock.version), clock_timestamp(), last.slot, last.schedule
		FROM joblock.job `+joinLastRun+` WHERE name = $1`, r.job.name).QueryRow(into(&r.jobID, &version, &now, &lastSlot, &lastSchedule))
	if err := r.send(ctx, answerWithin, &batch); err != nil {
		return err
	}

	if s := r.job.schedule; s != nil {
		if lastSlot != nil && lastSchedule != nil && *lastSchedule == s.text && !s.latest(*lastSlot).Equal(*lastSlot) {
			return fmt.Errorf("the last run's host read the schedule %q in another time zone, so each host would have its own runs; "+
				"start the schedule with CRON_TZ= and a zone on every host", s.text)
		}
		slot := s.latest(now.Add(earliness))
		r.slot = &slot
	}
	return checkVersion(version)
}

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

// queue sleeps in the server for up to d, or until the advisory lock is ours.
// The block keeps the timeout out of the server's log.
func (r *run) queue(ctx context.Context, d time.Duration) error {
	var batch pgx.Batch
	batch.Queue(`SELECT set_config('lock_timeout', $1, true), set_config('joblock.job', $2, true)`, fmt.Sprint(d.Milliseconds()+1), fmt.Sprint(r.jobID))
	batch.Queue(fmt.Sprintf(`
		DO $$ BEGIN
			PERFORM pg_advisory_lock(%d, current_setting('joblock.job')::int);
		EXCEPTION WHEN lock_not_available THEN
		END $$`, namespace))
	r.queued = true
	return r.send(ctx, d+answerWithin, &batch)
}

const withdrawRun = `
	DELETE FROM joblock.run
	WHERE job_id = $1 AND token = (SELECT last_token FROM joblock.job WHERE id = $1) AND nonce = $2`

// abandon leaves nothing of an attempt that failed. If the server is out of
// reach, a row in doubt stays, and becomes a run with an unknown outcome.
func (r *run) abandon() {
	defer r.close()
	if !r.inDoubt && (!r.queued || r.conn == nil) {
		return
	}
	var batch pgx.Batch
	if r.inDoubt {
		batch.Queue(lockJob, r.jobID)
		batch.Queue(withdrawRun, r.jobID, r.nonce)
	}
	batch.Queue(unlock)
	_ = r.send(context.Background(), answerWithin, &batch)
}
