package pglock

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// localSettings overrides, for one transaction, what a server, a database or a
// role may have set.
const localSettings = `SELECT
	-- Without this, a crash or a failover could erase a run that has started.
	set_config('synchronous_commit', CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, true),
	set_config('statement_timeout', '60s', true), set_config('lock_timeout', '0', true),
	-- Rows are looked up by key, whatever size the tables had when a plan was made.
	set_config('enable_seqscan', 'off', true), set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true),
	-- Planning again, or compiling, would take longer than running.
	set_config('plan_cache_mode', 'force_generic_plan', true), set_config('jit', 'off', true)`

// transaction is statements that go to the server together, from BEGIN to COMMIT.
// So a client that stalls holds no lock, and a pooler may pass each transaction
// to another session.
type transaction struct{ pgx.Batch }

// beginReading begins a transaction whose statements all see the same moment.
func beginReading() *transaction { return begin(`BEGIN ISOLATION LEVEL REPEATABLE READ`) }

// beginWriting begins a transaction in which each statement sees what was
// committed while the one before it waited for a lock.
func beginWriting() *transaction { return begin(`BEGIN ISOLATION LEVEL READ COMMITTED`) }

func begin(statement string) *transaction {
	t := new(transaction)
	t.Queue(statement)
	t.Queue(localSettings)
	return t
}

// commit runs t, and calls its statements' callbacks with their results.
func (c *conn) commit(ctx context.Context, t *transaction) error {
	t.Queue(`COMMIT`)
	if c.lasting() {
		for _, statement := range t.QueuedQueries {
			if _, err := c.Prepare(ctx, statement.SQL, statement.SQL); err != nil { // once for each connection
				return err
			}
		}
	}
	return c.SendBatch(ctx, &t.Batch).Close()
}

// commit runs t on one of the pool's connections.
func (p *pool) commit(ctx context.Context, t *transaction) error {
	return p.use(ctx, func(c *conn) error { return c.commit(ctx, t) })
}

// into is a statement's callback that scans its one row.
func into(values ...any) func(pgx.Row) error {
	return func(row pgx.Row) error { return row.Scan(values...) }
}

// each is a statement's callback that scans every row into values and calls fn.
func each(values []any, fn func()) func(pgx.Rows) error {
	return func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, values, func() error { fn(); return nil })
		return err
	}
}
