package pglock

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/joblock/joblock"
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
