package pglock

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
