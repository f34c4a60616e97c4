package pglock

import (
	"context"
	_ "embed"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// namespace is the first key of our advisory locks: 0x6a6c636b, or "jlck". The
// second is 0 for the schema and from -1 to -64 for listeners. The first release also takes
// one with a job's id, to queue its waiters.
const namespace = `1785488235`

// schemaVersion is the only version so far. The first release refuses a greater
// one, so raising it ends the upgrade of hosts one at a time.
const schemaVersion = 1

var (
	//go:embed schema.sql
	schema string
	//go:embed additions.sql
	additions string
)

// installed is what a database has of the schema.
type installed struct {
	namespace, tables, additions bool
	owned                        bool // this role may alter the tables
	version                      int  // zero without tables
}

// setUp creates what is missing of the schema. If nothing is, that needs no
// privilege to create anything.
func (b *backend) setUp(ctx context.Context) error {
	return b.work.use(ctx, func(c *conn) error {
		found, err := readInstalled(ctx, c.Conn)
		if err == nil && !found.tables {
			err = create(ctx, c.Conn)
		} else if err == nil && !found.additions && found.owned {
			// While it waits for a lock, as behind pg_dump, it holds up every host. A later Open tries again.
			_, _ = c.Exec(ctx, `SET LOCAL lock_timeout = '100ms';`+additions)
		}
		if err == nil && !found.additions {
			found, err = readInstalled(ctx, c.Conn)
		}
		b.countsSkips = found.additions
		return err
	})
}

// create makes the schema, unless another host is first.
func create(ctx context.Context, c *pgx.Conn) error {
	return pgx.BeginTxFunc(ctx, c, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		const lock = `SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = '5s'; SELECT pg_advisory_xact_lock(` + namespace + `, 0)`
		if _, err := tx.Exec(ctx, lock); err != nil {
			return err
		}
		found, err := readInstalled(ctx, c)
		if err != nil || found.tables {
			return err
		}
		script := fmt.Sprint(schema, additions, `UPDATE joblock.version SET version = `, schemaVersion)
		if !found.namespace { // IF NOT EXISTS would need the privilege all the same
			script = `CREATE SCHEMA joblock;` + script
		}
		if _, err := tx.Exec(ctx, script); err != nil {
			return fmt.Errorf("cannot set up the schema joblock; that needs CREATE on the database, or an empty schema of that name that this role owns: %w", err)
		}
		return nil
	})
}

func readInstalled(ctx context.Context, c *pgx.Conn) (found installed, err error) {
	err = c.QueryRow(ctx, `
		SELECT space.oid IS NOT NULL, job.oid IS NOT NULL, coalesce(pg_has_role(job.relowner, 'USAGE'), false),
		       EXISTS (SELECT FROM pg_catalog.pg_attribute WHERE attrelid = job.oid AND attname = 'skips')
		FROM (SELECT) one
		LEFT JOIN pg_catalog.pg_namespace space ON nspname = 'joblock'
		LEFT JOIN pg_catalog.pg_class job ON relnamespace = space.oid AND relname = 'job'`, pgx.QueryExecModeExec).
		Scan(&found.namespace, &found.tables, &found.owned, &found.additions)
	if err == nil && found.tables {
		err = c.QueryRow(ctx, `SELECT version FROM joblock.version`, pgx.QueryExecModeExec).Scan(&found.version)
	}
	if err != nil {
		return found, fmt.Errorf("cannot read the version of the schema joblock: %w", err)
	}
	return found, checkVersion(found.version)
}

func checkVersion(version int) error {
	if version > schemaVersion {
		return fmt.Errorf("the schema joblock has version %d, which is newer than this program's %d; upgrade the program", version, schemaVersion)
	}
	return nil
}
