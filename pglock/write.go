package pglock

import (
	"context"
	"slices"
	"time"

	"github.com/joblock/joblock/ledger"
)

// A write makes many changes in one transaction and one round trip. It locks their
// jobs, finds the changes whose revision is still their job's, and notes their
// numbers in a local setting. Each later statement gets one kind of part of all the
// changes as JSON, and passes over the parts of those that were not accepted.
const (
	// The WHERE keeps a job that exists from using up an id.
	createJobs = `
		INSERT INTO joblock.job (name) SELECT wanted FROM unnest($1::text[]) wanted
		WHERE NOT EXISTS (SELECT FROM joblock.job WHERE name = wanted) ORDER BY wanted ON CONFLICT DO NOTHING`

	// The order prevents deadlocks. The last run is locked too because a holder
	// with the first release writes to it without a lock on its job.
	lockJobs = `
		SELECT FROM (SELECT id FROM joblock.job WHERE name = ANY ($1) ORDER BY name FOR NO KEY UPDATE) job,
		LATERAL (SELECT FROM joblock.run WHERE job_id = job.id ORDER BY token DESC LIMIT 1 FOR UPDATE) last`

	// Of several changes that were decided on one revision, the first is accepted.
	// So is number 0, which stands for the visits that are part of no change.
	acceptChanges = `
		SELECT set_config('joblock.accepted', (0 || ARRAY(
			SELECT min(part.n) FROM json_to_recordset($1) part (n int, job text, revision text)
			JOIN joblock.job ON job.name = part.job ` + joinLast + `
			WHERE part.revision = ` + revisionOfJob + ` GROUP BY job.id))::text, true)::int[]`

	// ifAccepted follows a set of parts called "part", and adds the job of each.
	ifAccepted = ` JOIN joblock.job ON job.name = part.job AND part.n = ANY ((SELECT current_setting('joblock.accepted')::int[])::int[]) `

	putRecords = `
		UPDATE joblock.job stored SET gate = part.gate, executor = part.executor, last_token = part.token, pruned_through = part.pruned_through
		FROM json_to_recordset($1) part (n int, job text, gate text, executor text, token bigint, pruned_through timestamptz)` + ifAccepted + `
		WHERE stored.id = job.id`

	// A run that has expired must cease to be 'running' before the next is added.
	putRuns = `
		INSERT INTO joblock.run (job_id, token, nonce, slot, schedule, host, pid, started, expires, ended, state, outcome, decision)
		SELECT job.id, token, coalesce(nonce, 0), slot, schedule, host, pid, started, expires, ended, state, outcome, decision
		FROM json_to_recordset($1) part (n int, job text, token bigint, nonce bigint, slot timestamptz, schedule text, host text, pid int,
			started timestamptz, expires timestamptz, ended timestamptz, state text, outcome text, decision text)` + ifAccepted + `
		ORDER BY token
		ON CONFLICT (job_id, token) DO UPDATE
		SET expires = excluded.expires, ended = excluded.ended, state = excluded.state, outcome = excluded.outcome, decision = excluded.decision`

	// The last good run stays, since the job's last success is read from it.
	dropRuns = `
		DELETE FROM joblock.run USING json_to_recordset($1) part (n int, job text, token bigint)` + ifAccepted + `
		WHERE job_id = job.id AND run.token = part.token
		  AND run.token IS DISTINCT FROM (SELECT max(token) FROM joblock.run WHERE job_id = job.id AND state = 'ok')`

	dropSchedules = `
		UPDATE joblock.run SET schedule = NULL FROM json_to_recordset($1) part (n int, job text)` + ifAccepted + `
		WHERE job_id = job.id AND schedule IS NOT NULL`

	addSteps = `
		INSERT INTO joblock.audit (job_id, at, actor, action, detail) SELECT job.id, at, actor, action, coalesce(detail, '')
		FROM json_to_recordset($1) part (n int, job text, at timestamptz, actor text, action text, detail text)` + ifAccepted

	resetRefusals = `
		UPDATE joblock.host SET refusals = 0, refused = NULL, refused_slot = NULL
		FROM json_to_recordset($1) part (n int, job text)` + ifAccepted + `WHERE job_id = job.id`

	addVisits = `
		WITH visit AS (
			SELECT job.id, host, max(at) AS seen, count(*) FILTER (WHERE refused) AS refusals,
			       max(at) FILTER (WHERE refused) AS refused, max(slot) FILTER (WHERE refused) AS refused_slot
			FROM json_to_recordset($1) part (n int, job text, host text, at timestamptz, slot timestamptz, refused bool)` + ifAccepted + `
			GROUP BY job.id, host
		), gone AS (
			DELETE FROM joblock.host USING visit
			WHERE job_id = visit.id AND host.name <> visit.host AND host.seen < visit.seen - interval '90 days'
		)
		INSERT INTO joblock.host (job_id, name, seen, refusals, refused, refused_slot) SELECT * FROM visit
		ON CONFLICT (job_id, name) DO UPDATE
		SET seen = excluded.seen, refusals = host.refusals + excluded.refusals, refused = coalesce(excluded.refused, host.refused),
		    refused_slot = CASE excluded.refusals WHEN 0 THEN host.refused_slot ELSE excluded.refused_slot END`

	addSkips = `
		UPDATE joblock.job SET skips = skips + added
		FROM (SELECT job.id, count(*) AS added FROM json_to_recordset($1) part (n int, job text)` + ifAccepted + `GROUP BY job.id) skipped
		WHERE job.id = skipped.id`

	notifyWaiters = `
		SELECT part.n, pg_notify('joblock', job.name) FROM json_to_recordset($1) part (n int, job text)` + ifAccepted + `
		WHERE ` + someoneListens
)

// partStatements are in the order in which they run.
var partStatements = []string{putRecords, putRuns, dropRuns, dropSchedules, addSteps, resetRefusals, addVisits, addSkips}

// The parts of a change, as JSON. Each begins with the change's number and job.
type (
	part struct {
		N   int    `json:"n"`
		Job string `json:"job"`
	}
	revisionPart struct {
		part
		Revision string `json:"revision"`
	}
	recordPart struct {
		part
		ledger.Record
	}
	runPart struct {
		part
		ledger.Entry
	}
	tokenPart struct {
		part
		Token int64 `json:"token"`
	}
	stepPart struct {
		part
		ledger.Step
	}
	visitPart struct {
		part
		Host    string    `json:"host"`
		At      time.Time `json:"at"`
		Slot    time.Time `json:"slot,omitzero"`
		Refused bool      `json:"refused"`
	}
)

// parts holds the argument of each statement that a write needs.
type parts map[string][]any

func (p parts) add(statement string, part any) { p[statement] = append(p[statement], part) }

// split adds the parts of the change with the number n.
func (p parts) split(n int, c ledger.Change) {
	if c.Kind == onlyVisit {
		n = 0
	}
	of := part{n, c.Job}
	if c.Kind != onlyVisit {
		p.add(acceptChanges, revisionPart{of, c.Revision})
	}
	if c.Kind == ledger.StartChange || c.Kind == ledger.StepChange {
		p.add(putRecords, recordPart{of, c.Record})
	}
	for _, run := range c.Runs {
		p.add(putRuns, runPart{of, run})
	}
	for _, token := range c.Drop {
		p.add(dropRuns, tokenPart{of, token})
	}
	if c.Step != nil {
		p.add(addSteps, stepPart{of, *c.Step})
		if c.Record.Schedule == "" { // as after the decision Rezone
			p.add(dropSchedules, of)
		}
	}
	if c.ResetRefusals {
		p.add(resetRefusals, of)
	}
	if v := c.Visit; v != nil {
		p.add(addVisits, visitPart{of, v.Host, v.At, v.Slot, v.Refused})
		if v.Skipped {
			p.add(addSkips, of)
		}
	}
	if c.Wakes() {
		p.add(notifyWaiters, of)
	}
}

// onlyVisit is the kind of a change that has nothing but a Visit, and no revision.
const onlyVisit ledger.ChangeKind = 0

// written is the answer to a change.
type written struct {
	ledger.Snapshot
	accepted bool
}

func (b *backend) Save(ctx context.Context, c ledger.Change) (ledger.Snapshot, error) {
	queue := &b.writes
	if c.Kind == ledger.RenewalChange {
		queue = &b.renewals
	}
	w, err := queue.do(ctx, c)
	if err == nil && !w.accepted {
		err = ledger.ErrConflict
	} else if err == nil && c.Wakes() {
		b.watcher.wake(c.Job) // behind a pooler, sooner than its next look
	}
	return w.Snapshot, err
}

func (b *backend) Visit(ctx context.Context, name string, v ledger.Visit) error {
	_, err := b.writes.do(ctx, ledger.Change{Job: name, Kind: onlyVisit, Visit: &v})
	return err
}

func (b *backend) write(ctx context.Context, on *pool, changes []ledger.Change) ([]written, error) {
	var names, created []string
	all := parts{acceptChanges: {}}
	for i, c := range changes {
		all.split(i+1, c)
		if names = append(names, c.Job); c.Revision == "" && c.Kind != onlyVisit {
			created = append(created, c.Job)
		}
	}
	if !b.countsSkips {
		delete(all, addSkips)
	}

	var accepted, notified []int
	t := beginWriting()
	if len(created) > 0 {
		t.Queue(createJobs, created)
	}
	t.Queue(lockJobs, names)
	t.Queue(acceptChanges, all[acceptChanges]).QueryRow(into(&accepted))
	for _, statement := range partStatements {
		if len(all[statement]) > 0 {
			t.Queue(statement, all[statement])
		}
	}
	if waking := all[notifyWaiters]; len(waking) > 0 {
		var n int
		t.Queue(notifyWaiters, waking).Query(each([]any{&n, nil}, func() { notified = append(notified, n) }))
	}
	after := t.readSnapshots(`job.name = ANY ($1)`, names)
	if err := on.commit(ctx, t); err != nil {
		return nil, err
	}

	answers := make([]written, len(changes))
	for i, c := range changes {
		answers[i] = written{after.of(c.Job), slices.Contains(accepted, i+1)}
		answers[i].Watched = slices.Contains(notified, i+1)
	}
	return answers, nil
}

func (b *backend) Delete(ctx context.Context, name, revision string) error {
	var deleted int
	t := beginWriting()
	t.Queue(lockJobs, []string{name})
	t.Queue(`
		WITH deleted AS (
			DELETE FROM joblock.job WHERE id = (SELECT job.id FROM joblock.job`+joinLast+`WHERE job.name = $1 AND `+revisionOfJob+` = $2)
			RETURNING pg_notify('joblock', name)
		) SELECT count(*) FROM deleted`, name, revision).QueryRow(into(&deleted))
	if err := b.work.commit(ctx, t); err != nil {
		return err
	} else if deleted == 0 {
		return ledger.ErrConflict
	}
	return nil
}
