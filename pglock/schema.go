package pglock

import (
	"context"
	_ "embed"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// namespace is the first key of our advisory locks, "jlck". The second is a
// job's id, or 0 for the schema.
const namespace = 0x6a6c636b

//go:embed schema.sql
var firstSchema string

// migrations[n] takes the schema from version n to the next.
var migrations = []string{firstSchema}

// migrate brings the schema up to date. If it is, that needs no privilege to
// create anything.
func (s *Store) migrate(ctx context.Context) error {
	conn, err := s.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	ctx, cancel := context.WithTimeout(ctx, longestSleep+answerWithin)
	defer cancel()
	if _, version, err := readSchema(ctx, conn.Conn()); err != nil || version == len(migrations) {
		return err
	}

	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock($1, 0)`, namespace); err != nil {
			return err
		}
		exists, version, err := readSchema(ctx, tx.Conn())
		if err != nil {
			return err
		}
		script := ""
		if !exists { // IF NOT EXISTS would need the privilege all the same
			script = `CREATE SCHEMA joblock;`
		}
		for _, migration := range migrations[version:] {
			script += migration
		}
		if _, err := tx.Exec(ctx, fmt.Sprint(script, `UPDATE joblock.version SET version = `, len(migrations))); err != nil {
			return fmt.Errorf("cannot set up the schema joblock; that needs CREATE on the database, or an empty schema of that name that this role owns: %w", err)
		}
		return nil
	})
}

func readSchema(ctx context.Context, conn *pgx.Conn) (exists bool, version int, err error) {
	var versioned bool
	err = conn.QueryRow(ctx, `
		SELECT EXISTS (SELECT FROM pg_catalog.pg_namespace WHERE nspname = 'joblock'),
		       EXISTS (SELECT FROM pg_catalog.pg_tables WHERE schemaname = 'joblock' AND tablename = 'version')`).Scan(&exists, &versioned)
	if err == nil && versioned {
		err = conn.QueryRow(ctx, `SELECT version FROM joblock.version`).Scan(&version)
	}
	if err != nil {
		return false, 0, fmt.Errorf("cannot read the version of the schema joblock: %w", err)
	}
	return exists, version, checkVersion(version)
}

func checkVersion(version int) error {
	if version > len(migrations) {
		return fmt.Errorf("the schema joblock has version %d, which is newer than this program's %d; upgrade the program", version, len(migrations))
	}
	return nil
}
