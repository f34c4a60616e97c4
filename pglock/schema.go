package pglock

import (
	"context"
	_ "embed"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/joblock/joblock/ledger/driver"
)

// lockSpace is the first key of our advisory locks: 0x6a6c636b, or "jlck". The second
// is 0 for the schema, and from -1 to -64 for listeners.
const lockSpace = `1785488235`

const schemaVersion = 2

// Each of these takes the schema to its version from the one before. They are a stored
// format: change the schema only by a further one.
var (
	//go:embed schema1.sql
	schema1 string
	//go:embed schema2.sql
	schema2 string
)

// setUp brings the schema to today's version. If it has that, no privilege to create
// anything is needed.
func (b *backend) setUp(ctx context.Context) error {
	return driver.Reach(ctx, func(brief context.Context) error {
		return b.work.use(brief, func(c *conn) error {
			found, err := b.namespace.readSchema(brief, c.Conn)
			if err != nil || found.version == schemaVersion {
				return err
			}
			// This takes as long as the tables are large.
			return pgx.BeginTxFunc(ctx, c, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error { return b.namespace.migrate(ctx, tx) })
		})
	})
}

// migrate does all that setUp has to, unless another host is first.
func (n namespace) migrate(ctx context.Context, tx pgx.Tx) error {
	const lock = `SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = '5s'; SELECT pg_advisory_xact_lock(` + lockSpace + `, 0)`
	if _, err := tx.Exec(ctx, lock); err != nil {
		return err
	}
	found, err := n.readSchema(ctx, tx.Conn())
	if err != nil || found.version == schemaVersion {
		return err
	}
	script, needs := schema1+schema2, "CREATE on the database, or an empty schema of that name that this role owns"
	switch {
	case found.version == 1:
		if script, needs = schema2, `the role that owns it; run "pglock list" once as that role`; found.owned {
			err = stopOldHosts(ctx, tx)
		}
	case !found.exists: // IF NOT EXISTS would need the privilege all the same
		script = `CREATE SCHEMA joblock;` + script
	}
	if err == nil {
		_, err = tx.Exec(ctx, n.sql(script))
	}
	if refusal := new(pgconn.PgError); errors.As(err, &refusal) && refusal.Code == "42501" {
		return fmt.Errorf("cannot set up version %d of the schema %s; that needs %s: %w", schemaVersion, n, needs, err)
	} else if err != nil {
		return fmt.Errorf("cannot set up version %d of the schema %s: %w", schemaVersion, n, err)
	}
	return nil
}

// stopOldHosts keeps the hosts of older releases out of the tables. It fails if one of
// them has a live run, which could no longer renew its lease or record its end.
func stopOldHosts(ctx context.Context, tx pgx.Tx) error {
	// Their renewals wait behind the lock, so it is asked for only when no run is seen.
	const lock = `SET LOCAL lock_timeout = '200ms'; LOCK joblock.version, joblock.job, joblock.run, joblock.host, joblock.audit`
	for _, next := range []string{lock, `SET LOCAL lock_timeout = 0`} {
		var job, host string
		err := tx.QueryRow(ctx, `
			SELECT name, host FROM joblock.run JOIN joblock.job ON id = job_id
			WHERE state = 'running' AND expires > clock_timestamp() LIMIT 1`, pgx.QueryExecModeExec).Scan(&job, &host)
		if err == nil {
			return fmt.Errorf("%w for now: an older release runs the job %q on %q; try again when no job runs", driver.ErrUnreachable, job, host)
		} else if !errors.Is(err, pgx.ErrNoRows) {
			return err
		} else if _, err := tx.Exec(ctx, next); err != nil {
			return err
		}
	}
	return nil
}

// installed is what a database has of the schema.
type installed struct {
	exists  bool
	owned   bool // this role may alter the tables
	version int  // zero without tables
}

func (n namespace) readSchema(ctx context.Context, c *pgx.Conn) (found installed, err error) {
	var tables bool
	err = c.QueryRow(ctx, `
		SELECT space.oid IS NOT NULL, job.oid IS NOT NULL, coalesce(pg_has_role(job.relowner, 'USAGE'), false)
		FROM (SELECT) one
		LEFT JOIN pg_catalog.pg_namespace space ON nspname = $1
		LEFT JOIN pg_catalog.pg_class job ON relnamespace = space.oid AND relname = 'job'`, pgx.QueryExecModeExec, n.name).
		Scan(&found.exists, &tables, &found.owned)
	if err == nil && tables {
		err = c.QueryRow(ctx, n.sql(`SELECT version FROM joblock.version`), pgx.QueryExecModeExec).Scan(&found.version)
	}
	if err != nil {
		return found, fmt.Errorf("cannot read the version of the schema %s: %w", n, err)
	}
	return found, checkVersion(found.version)
}

func checkVersion(version int) error {
	if version > schemaVersion {
		return fmt.Errorf("the schema has version %d, which is newer than this program's %d; upgrade the program", version, schemaVersion)
	}
	return nil
}
