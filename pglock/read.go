package pglock

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"github.com/joblock/joblock/ledger"
)

// Schema 1 has no column for a job's revision, last success or failures, and hosts
// with the first release would not keep one up. They are worked out from the runs.
const (
	// joinLast adds a job's latest run as "last".
	joinLast = ` LEFT JOIN LATERAL (SELECT * FROM joblock.run WHERE job_id = job.id ORDER BY token DESC LIMIT 1) last ON true `

	// stateOfJob is a text that differs after every change of a job but a renewal.
	stateOfJob = `concat_ws(' ', job.id, job.gate, job.last_token, last.token, last.nonce, last.state, last.decision,
		(SELECT max(id) FROM joblock.audit WHERE job_id = job.id))`

	// revisionOfJob is a [ledger.Snapshot]'s Revision. A job's row counts as no
	// record until it has had a run.
	revisionOfJob = `CASE job.last_token WHEN 0 THEN '' ELSE concat_ws(' ', ` + stateOfJob + `, extract(epoch FROM last.expires)) END`

	// runColumns are those of a run called "last", in the order of runFields.
	runColumns = `coalesce(last.token, 0), coalesce(last.nonce, 0), coalesce(last.state, ''), coalesce(last.outcome, ''), coalesce(last.decision, ''),
		coalesce(last.host, ''), coalesce(last.pid, 0), coalesce(last.schedule, ''), last.slot, last.started, last.expires, last.ended`

	// selectSnapshots needs a WHERE clause. Its columns are in the order of snapshotFields.
	selectSnapshots = `
		SELECT job.name, ` + revisionOfJob + `, job.gate, coalesce(job.executor, ''), job.last_token, job.last_token, job.pruned_through,
		       (SELECT max(slot) FROM joblock.run WHERE job_id = job.id),
		       coalesce(scheduled.schedule, ''), scheduled.slot, success.ended,
		       -- Failures. Once 1,000 runs have followed a success, missing tokens are those of pruned failures.
		       (SELECT count(*) FILTER (WHERE state <> 'running') +
		               CASE WHEN count(*) >= 1000 THEN max(token) - coalesce(success.token, 0) - count(*) ELSE 0 END
		        FROM joblock.run WHERE job_id = job.id AND token > coalesce(success.token, 0)),
		       ` + runColumns + `
		FROM joblock.job ` + joinLast + `
		LEFT JOIN LATERAL (SELECT schedule, slot FROM joblock.run WHERE job_id = job.id AND schedule IS NOT NULL ORDER BY token DESC LIMIT 1) scheduled ON true
		LEFT JOIN LATERAL (SELECT token, ended FROM joblock.run WHERE job_id = job.id AND state = 'ok' ORDER BY token DESC LIMIT 1) success ON true`
)

func runFields(e *ledger.Entry) []any {
	return []any{&e.Token, &e.Nonce, &e.State, &e.Outcome, &e.Decision,
		&e.Host, &e.PID, &e.Schedule, orZero(&e.Slot), orZero(&e.Started), orZero(&e.Expires), orZero(&e.Ended)}
}

func snapshotFields(name *string, s *ledger.Snapshot) []any {
	r := &s.Record
	return append([]any{name, &s.Revision, &r.Gate, &r.Executor, &r.Token, &r.Starts, orZero(&r.PrunedThrough),
		orZero(&r.LatestSlot), &r.Schedule, orZero(&r.ScheduleSlot), orZero(&r.LastSuccess), &r.Failures}, runFields(&r.Last)...)
}

func orZero(t *time.Time) *zeronull.Timestamptz { return (*zeronull.Timestamptz)(t) }

// snapshots is some jobs at one moment.
type snapshots struct {
	jobs    map[string]ledger.Snapshot // without Now
	now     time.Time
	version int // of the schema
}

// readSnapshots adds statements to t that read the jobs that a condition selects.
func (t *transaction) readSnapshots(where string, args ...any) *snapshots {
	var (
		name     string
		snapshot ledger.Snapshot
	)
	found := &snapshots{jobs: map[string]ledger.Snapshot{}}
	t.Queue(`SELECT clock_timestamp(), version FROM joblock.version`).QueryRow(into(&found.now, &found.version))
	t.Queue(selectSnapshots+` WHERE job.last_token > 0 AND `+where, args...).
		Query(each(snapshotFields(&name, &snapshot), func() { found.jobs[name] = snapshot }))
	return found
}

func (s *snapshots) of(name string) ledger.Snapshot {
	snapshot := s.jobs[name]
	snapshot.Now = s.now
	return snapshot
}

func (b *backend) Load(ctx context.Context, name string) (ledger.Snapshot, error) {
	return b.loads.do(ctx, name)
}

func (b *backend) load(ctx context.Context, names []string) ([]ledger.Snapshot, error) {
	t := beginReading()
	found := t.readSnapshots(`job.name = ANY ($1)`, names)
	if err := b.work.commit(ctx, t); err != nil {
		return nil, err
	}
	all := make([]ledger.Snapshot, len(names))
	for i, name := range names {
		all[i] = found.of(name)
	}
	return all, checkVersion(found.version)
}

// joinRuns adds a job's latest $1 runs as "last".
const joinRuns = `, LATERAL (SELECT * FROM joblock.run WHERE job_id = job.id ORDER BY token DESC LIMIT $1) last `

func (b *backend) Runs(ctx context.Context, name string, limit int) (runs []ledger.Entry, err error) {
	var run ledger.Entry
	t := beginReading()
	t.Queue(`SELECT `+runColumns+` FROM joblock.job`+joinRuns+`WHERE job.name = $2 ORDER BY last.token DESC`, limit, name).
		Query(each(runFields(&run), func() { runs = append(runs, run) }))
	err = b.work.commit(ctx, t)
	return runs, err
}

func (b *backend) Steps(ctx context.Context, name string, limit int) (steps []ledger.Step, err error) {
	t := beginReading()
	t.Queue(`
		SELECT at, actor, role, action, detail FROM joblock.audit
		WHERE job_id = (SELECT id FROM joblock.job WHERE name = $1) ORDER BY id DESC LIMIT $2`, name, limit).
		Query(func(rows pgx.Rows) (err error) {
			steps, err = pgx.CollectRows(rows, pgx.RowToStructByPos[ledger.Step])
			return err
		})
	err = b.work.commit(ctx, t)
	return steps, err
}

func (b *backend) List(ctx context.Context, name string, limit int) ([]ledger.Listing, error) {
	// Every name is greater than the empty one. One statement for both cases
	// would not use the index on names.
	chosen := `job.name = `
	if name == "" {
		chosen = `job.name > `
	}
	var (
		job   string
		run   ledger.Entry
		host  ledger.HostStatus
		count int

		runs  = map[string][]ledger.Entry{}
		hosts = map[string][]ledger.HostStatus{}
		skips = map[string]int{}
	)
	t := beginReading()
	found := t.readSnapshots(chosen+`$1`, name)
	t.Queue(`SELECT job.name, `+runColumns+` FROM joblock.job`+joinRuns+`WHERE `+chosen+`$2 ORDER BY job.name, last.token DESC`, limit, name).
		Query(each(append([]any{&job}, runFields(&run)...), func() { runs[job] = append(runs[job], run) }))
	t.Queue(`SELECT job.name, host.name, seen, refusals, refused, refused_slot FROM joblock.job JOIN joblock.host ON job_id = job.id WHERE `+chosen+`$1`, name).
		Query(each([]any{&job, &host.Name, &host.Seen, &host.Refusals, orZero(&host.Refused), orZero(&host.RefusedSlot)},
			func() { hosts[job] = append(hosts[job], host) }))
	if b.countsSkips {
		t.Queue(`SELECT name, skips FROM joblock.job WHERE `+chosen+`$1`, name).Query(each([]any{&job, &count}, func() { skips[job] = count }))
	}
	if err := b.work.commit(ctx, t); err != nil {
		return nil, err
	}

	all := make([]ledger.Listing, 0, len(found.jobs))
	for job := range found.jobs {
		all = append(all, ledger.Listing{Name: job, Snapshot: found.of(job), Runs: runs[job], Tally: ledger.Tally{Skips: skips[job], Hosts: hosts[job]}})
	}
	return all, checkVersion(found.version)
}
