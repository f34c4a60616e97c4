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

	// Locking in order prevents deadlocks, and gives each row as it is after any wait.
	// The last run is locked too, because a holder with the first release writes to it
	// without a lock on its job. Of several changes that were decided on one revision,
	// the first is accepted. So is number 0, for the visits that are part of no change.
	acceptChanges = `
		SELECT set_config('joblock.accepted', (0 || ARRAY(
			SELECT min(part.n)
			FROM (SELECT * FROM json_to_recordset($1) part (n int, job text, revision text) ORDER BY job) part,
			LATERAL (SELECT * FROM joblock.job WHERE name = part.job FOR NO KEY UPDATE) job
			LEFT JOIN LATERAL (SELECT * FROM joblock.run WHERE job_id = job.id ORDER BY token DESC LIMIT 1 FOR UPDATE) last ON true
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
		DELETE FROM joblock.run USING json_to_recordset($1) part (n int, job text, tokens bigint[])` + ifAccepted + joinSuccess + `
		WHERE job_id = job.id AND run.token = ANY (part.tokens) AND run.token IS DISTINCT FROM success.token`

	dropSchedules = `
		UPDATE joblock.run SET schedule = NULL FROM json_to_recordset($1) part (n int, job text)` + ifAccepted + `
		WHERE job_id = job.id AND schedule IS NOT NULL`

	addSteps = `
		INSERT INTO joblock.audit (job_id, at, actor, action, detail) SELECT job.id, at, actor, action, coalesce(detail, '')
		FROM json_to_recordset($1) part (n int, job text, at timestamptz, actor text, action text, detail text)` + ifAccepted

	resetRefusals = `
		UPDATE joblock.host SET refusals = 0, refused = NULL, refused_slot = NULL
		FROM json_to_recordset($1) part (n int, job text)` + ifAccepted + `WHERE job_id = job.id`

	dropHosts = `
		DELETE FROM joblock.host USING json_to_recordset($1) part (n int, job text)` + ifAccepted + `
		WHERE job_id = job.id AND seen < now() - interval '90 days'`

	addVisits = `
		INSERT INTO joblock.host (job_id, name, seen, refusals, refused, refused_slot)
		SELECT job.id, host, max(at), count(*) FILTER (WHERE refused), max(at) FILTER (WHERE refused), max(slot) FILTER (WHERE refused)
		FROM json_to_recordset($1) part (n int, job text, host text, at timestamptz, slot timestamptz, refused bool)` + ifAccepted + `
		GROUP BY job.id, host
		ON CONFLICT (job_id, name) DO UPDATE
		SET seen = excluded.seen, refusals = host.refusals + excluded.refusals, refused = coalesce(excluded.refused, host.refused),
		    refused_slot = CASE excluded.refusals WHEN 0 THEN host.refused_slot ELSE excluded.refused_slot END`

	addSkips = `
		UPDATE joblock.job SET skips = skips + added
		FROM (SELECT job.id, count(*) AS added FROM json_to_recordset($1) part (n int, job text)` + ifAccepted + `GROUP BY job.id) skipped
		WHERE job.id = skipped.id`

	deleteJobs = `DELETE FROM joblock.job stored USING json_to_recordset($1) part (n int, job text)` + ifAccepted + `WHERE stored.id = job.id`

	notifyWaiters = `
		SELECT part.n, pg_notify('joblock', job.name) FROM json_to_recordset($1) part (n int, job text)` + ifAccepted + `
		WHERE ` + someoneListens
)

// partStatements are in the order in which they run.
var partStatements = []string{putRecords, putRuns, dropRuns, dropSchedules, addSteps, resetRefusals, dropHosts, addVisits, addSkips, notifyWaiters, deleteJobs}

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
		Gate          ledger.Gate `json:"gate"`
		Executor      string      `json:"executor,omitempty"`
		Token         int64       `json:"token"`
		PrunedThrough time.Time   `json:"pruned_through,omitzero"`
	}
	runPart struct {
		part
		ledger.Entry
	}
	tokensPart struct {
		part
		Tokens []int64 `json:"tokens"`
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
	of, r := part{n, c.Job}, c.Record
	p.add(acceptChanges, revisionPart{of, c.Revision})
	switch c.Kind {
	case ledger.StartChange, ledger.StepChange:
		p.add(putRecords, recordPart{of, r.Gate, r.Executor, r.Token, r.PrunedThrough})
	case onlyVisit:
		of.N = 0
	case deletion:
		p.add(deleteJobs, of)
	}
	for _, run := range c.Runs {
		p.add(putRuns, runPart{of, run})
	}
	if len(c.Drop) > 0 {
		p.add(dropRuns, tokensPart{of, c.Drop})
	}
	if len(c.Drop) > 0 || c.Kind == onlyVisit { // often enough, and not in the way of every start
		p.add(dropHosts, of)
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
	if c.Wakes() || c.Kind == deletion {
		p.add(notifyWaiters, of)
	}
}

// With these kinds, Visit and Delete pass for changes.
const (
	onlyVisit ledger.ChangeKind = -1 - iota
	deletion
)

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
	_, err := b.writes.do(ctx, ledger.Change{Job: name, Kind: onlyVisit, Revision: "none", Visit: &v})
	return err
}

func (b *backend) Delete(ctx context.Context, name, revision string) error {
	_, err := b.Save(ctx, ledger.Change{Job: name, Kind: deletion, Revision: revision})
	return err
}

func (b *backend) write(ctx context.Context, on *pool, changes []ledger.Change) ([]written, error) {
	var names, created []string
	all := parts{}
	for i, c := range changes {
		all.split(i+1, c)
		if names = append(names, c.Job); c.Revision == "" && c.Kind != deletion {
			created = append(created, c.Job)
		}
	}
	if !b.countsSkips {
		delete(all, addSkips)
	}

	var (
		n                  int
		accepted, notified []int
	)
	t := new(transaction)
	if len(created) > 0 {
		t.Queue(createJobs, created)
	}
	t.Queue(acceptChanges, all[acceptChanges]).QueryRow(into(&accepted))
	for _, statement := range partStatements {
		if len(all[statement]) == 0 {
			continue
		}
		if queued := t.Queue(statement, all[statement]); statement == notifyWaiters {
			queued.Query(each([]any{&n, nil}, func() { notified = append(notified, n) }))
		}
	}
	answers := make([]written, len(changes))
	var after ledger.Snapshot
	t.Queue(`SELECT n, clock_timestamp(), `+revisionOfJob+fromNames+joinLast, names).Query(each([]any{&n, &after.Now, &after.Revision}, func() {
		after.Watched = slices.Contains(notified, n)
		answers[n-1] = written{after, slices.Contains(accepted, n)}
	}))
	if err := on.commit(ctx, t); err != nil {
		return nil, err
	}

	// A change that was refused is answered with the whole job as it now stands.
	var stale []int
	names = nil
	for i, c := range changes {
		if !answers[i].accepted && c.Kind != onlyVisit {
			stale, names = append(stale, i), append(names, c.Job)
		}
	}
	if len(stale) == 0 {
		return answers, nil
	}
	current, err := load(ctx, on, names)
	for i, snapshot := range current {
		answers[stale[i]].Snapshot = snapshot
	}
	return answers, err
}
