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
	// fromNames has a row for each name in $1, with its number "n" from 1, and its
	// "job" if it has one. A job's row counts only once it has had a run.
	fromNames = ` FROM unnest($1::text[]) WITH ORDINALITY wanted (name, n) LEFT JOIN joblock.job ON job.name = wanted.name AND job.last_token > 0 `

	// joinLast adds a job's latest run as "last".
	joinLast = ` LEFT JOIN LATERAL (SELECT * FROM joblock.run WHERE job_id = job.id ORDER BY token DESC LIMIT 1) last ON true `

	// stateOfJob is a text that differs whenever a job's gate or last run does, but for a renewal.
	stateOfJob = `concat_ws(' ', job.id, job.gate, job.executor, job.last_token, last.token, last.nonce, last.state, last.decision)`

	// revisionOfJob is a [ledger.Snapshot]'s Revision. It also changes with a renewal,
	// and when a host with the first release prunes, which it does apart from any run.
	revisionOfJob = `CASE WHEN job.last_token > 0 THEN concat_ws(' ', ` + stateOfJob + `, extract(epoch FROM last.expires), extract(epoch FROM job.pruned_through)) ELSE '' END`

	// runColumns are those of a run called "last", in the order of runFields.
	runColumns = `coalesce(last.token, 0), coalesce(last.nonce, 0), coalesce(last.state, ''), coalesce(last.outcome, ''), coalesce(last.decision, ''),
		coalesce(last.host, ''), coalesce(last.pid, 0), coalesce(last.schedule, ''), last.slot, last.started, last.expires, last.ended`

	// snapshotColumns are in the order of snapshotFields, and need joinSnapshot. They
	// leave out the last success and the failures, which only List has to give.
	snapshotColumns = `clock_timestamp(), ` + revisionOfJob + `, coalesce(job.gate, ''), coalesce(job.executor, ''),
		coalesce(job.last_token, 0), coalesce(job.last_token, 0), job.pruned_through,
		(SELECT max(slot) FROM joblock.run WHERE job_id = job.id), coalesce(scheduled.schedule, ''), scheduled.slot, ` + runColumns
	joinSnapshot = joinLast + `LEFT JOIN LATERAL (
		SELECT schedule, slot FROM joblock.run WHERE job_id = job.id AND schedule IS NOT NULL ORDER BY token DESC LIMIT 1) scheduled ON true `

	// joinSuccess adds a job's latest good run as "success".
	joinSuccess = ` LEFT JOIN LATERAL (SELECT token, ended FROM joblock.run WHERE job_id = job.id AND state = 'ok' ORDER BY token DESC LIMIT 1) success ON true `

	// countFailures counts the bad runs since "success". Once 1,000 runs have followed
	// it, the tokens that are missing are those of failures that were pruned.
	countFailures = `(
		SELECT count(*) FILTER (WHERE state <> 'running') +
		       CASE WHEN count(*) >= 1000 THEN max(token) - coalesce(success.token, 0) - count(*) ELSE 0 END
		FROM joblock.run WHERE job_id = job.id AND token > coalesce(success.token, 0))`
)

func runFields(e *ledger.Entry) []any {
	return []any{&e.Token, &e.Nonce, &e.State, &e.Outcome, &e.Decision,
		&e.Host, &e.PID, &e.Schedule, orZero(&e.Slot), orZero(&e.Started), orZero(&e.Expires), orZero(&e.Ended)}
}

func snapshotFields(s *ledger.Snapshot) []any {
	r := &s.Record
	return append([]any{&s.Now, &s.Revision, &r.Gate, &r.Executor, &r.Token, &r.Starts, orZero(&r.PrunedThrough),
		orZero(&r.LatestSlot), &r.Schedule, orZero(&r.ScheduleSlot)}, runFields(&r.Last)...)
}

func orZero(t *time.Time) *zeronull.Timestamptz { return (*zeronull.Timestamptz)(t) }

func (b *backend) Load(ctx context.Context, name string) (ledger.Snapshot, error) {
	return b.loads.do(ctx, name)
}

// load returns a snapshot for each name.
func load(ctx context.Context, on *pool, names []string) ([]ledger.Snapshot, error) {
	var (
		n, version int
		snapshot   ledger.Snapshot
	)
	all, t := make([]ledger.Snapshot, len(names)), new(transaction)
	t.Queue(`SELECT n, (SELECT version FROM joblock.version), `+snapshotColumns+fromNames+joinSnapshot, names).
		Query(each(append([]any{&n, &version}, snapshotFields(&snapshot)...), func() { all[n-1] = snapshot }))
	if err := on.commit(ctx, t); err != nil {
		return nil, err
	}
	return all, checkVersion(version)
}

// joinRuns adds a job's latest $1 runs as "last".
const joinRuns = `, LATERAL (SELECT * FROM joblock.run WHERE job_id = job.id ORDER BY token DESC LIMIT $1) last `

func (b *backend) Runs(ctx context.Context, name string, limit int) (runs []ledger.Entry, err error) {
	var run ledger.Entry
	t := new(transaction)
	t.Queue(`SELECT `+runColumns+` FROM joblock.job`+joinRuns+`WHERE job.name = $2 ORDER BY last.token DESC`, limit, name).
		Query(each(runFields(&run), func() { runs = append(runs, run) }))
	err = b.work.commit(ctx, t)
	return runs, err
}

func (b *backend) Steps(ctx context.Context, name string, limit int) (steps []ledger.Step, err error) {
	t := new(transaction)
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
	where := ` WHERE job.last_token > 0 AND job.name = `
	if name == "" {
		where = ` WHERE job.last_token > 0 AND job.name > `
	}
	skips := `0`
	if b.countsSkips {
		skips = `job.skips`
	}
	var (
		all  = map[string]*ledger.Listing{}
		next ledger.Listing
		run  ledger.Entry
		host ledger.HostStatus
	)
	t := &transaction{oneMoment: true}
	t.Queue(`SELECT `+snapshotColumns+`, job.name, success.ended, `+countFailures+`, `+skips+` FROM joblock.job`+joinSnapshot+joinSuccess+where+`$1`, name).
		Query(each(append(snapshotFields(&next.Snapshot), &next.Name, orZero(&next.Record.LastSuccess), &next.Record.Failures, &next.Tally.Skips), func() {
			listing := next
			all[next.Name] = &listing
		}))
	t.Queue(`SELECT job.name, `+runColumns+` FROM joblock.job`+joinRuns+where+`$2 ORDER BY job.name, last.token DESC`, limit, name).
		Query(each(append([]any{&next.Name}, runFields(&run)...), func() { all[next.Name].Runs = append(all[next.Name].Runs, run) }))
	t.Queue(`SELECT job.name, host.name, seen, refusals, refused, refused_slot FROM joblock.job JOIN joblock.host ON job_id = job.id`+where+`$1`, name).
		Query(each([]any{&next.Name, &host.Name, &host.Seen, &host.Refusals, orZero(&host.Refused), orZero(&host.RefusedSlot)},
			func() { all[next.Name].Tally.Hosts = append(all[next.Name].Tally.Hosts, host) }))
	if err := b.work.commit(ctx, t); err != nil {
		return nil, err
	}

	listings := make([]ledger.Listing, 0, len(all))
	for _, listing := range all {
		listings = append(listings, *listing)
	}
	return listings, nil
}
