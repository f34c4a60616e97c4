package pglock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// answerWithin is how long the server has to answer a request that does not
// wait for a lock. Silence must end in an error, not in a job that hangs.
const answerWithin = 10 * time.Second

func newPool(dsn string, lease time.Duration) (*pgxpool.Pool, error) {
	config, err := parseDSN(strings.TrimSpace(dsn))
	if err != nil {
		return nil, err
	}
	// A cap would let waiters keep a holder from reconnecting.
	config.MaxConns, config.MinConns, config.MinIdleConns = math.MaxInt32, 0, 0
	config.MaxConnIdleTime, config.HealthCheckPeriod = lease/3, lease/3

	c := config.ConnConfig
	c.ConnectTimeout = cmp.Or(c.ConnectTimeout, answerWithin)
	c.DefaultQueryExecMode = pgx.QueryExecModeCacheStatement
	c.StatementCacheCapacity = max(c.StatementCacheCapacity, 64)
	c.RuntimeParams["application_name"] = cmp.Or(c.RuntimeParams["application_name"], "pglock")
	c.RuntimeParams["client_encoding"] = "UTF8"
	c.ValidateConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		if err := vetServer(ctx, conn); err != nil {
			return err // and pgx tries the next host
		}
		return conn.Exec(ctx, sessionSettings(lease)).Close()
	}
	return pgxpool.NewWithConfig(context.Background(), config)
}

// parseDSN keeps passwords out of errors. In a malformed string one can be
// anywhere, so pgx cannot redact it, and pieces of it can pass for other fields.
func parseDSN(dsn string) (*pgxpool.Config, error) {
	const advice = "the connection string is malformed, and is not shown since it may hold a password: " +
		"write postgres://user:password@host:port/database?option=value with special characters percent-encoded, " +
		"or keyword=value pairs with 'quotes' around a value that is empty or has spaces"
	config, err := pgxpool.ParseConfig(dsn)
	if err != nil {
		if strings.ContainsAny(dsn, "@:") || strings.Contains(strings.ToLower(dsn), "password") {
			return nil, errors.New(advice)
		}
		return nil, err
	}
	c := config.ConnConfig
	stray := strings.Contains(c.Host+" "+c.User+" "+c.Database, "password=")
	if strings.Contains(dsn, "://") {
		stray = stray || strings.Contains(c.Host+c.Database, "@")
	}
	for name := range c.RuntimeParams {
		stray = stray || strings.ContainsAny(name, "@: ")
	}
	if stray {
		return nil, errors.New(advice)
	}
	return config, nil
}

func vetServer(ctx context.Context, conn *pgconn.PgConn) error {
	results, err := conn.Exec(ctx, `SELECT pg_backend_pid(), pg_is_in_recovery(), current_setting('server_version_num')::int >= 140000`).ReadAll()
	if err != nil {
		return err
	}
	switch row := results[0].Rows[0]; {
	case string(row[0]) != strconv.FormatUint(uint64(conn.PID()), 10):
		return errors.New("this is a connection pooler such as PgBouncer, where a lock would not stay with its holder; connect to PostgreSQL itself")
	case string(row[1]) != "f":
		return errors.New("this server is a standby; connect to the primary")
	case string(row[2]) != "t":
		return errors.New("this server is older than PostgreSQL 14")
	}
	return nil
}

// sessionSettings overrides what a server, a database or a role may have set.
func sessionSettings(lease time.Duration) string {
	return fmt.Sprintf(`
		-- Without this a crash could erase a run that has started.
		SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') <> 'remote_apply';
		-- Each statement must see what was committed while the one before it waited.
		SET default_transaction_isolation = 'read committed';
		-- A client that is stopped or cut off must not keep its locks.
		SET idle_session_timeout = %d;
		SET idle_in_transaction_session_timeout = %d;
		SET statement_timeout = %d;
		SET lock_timeout = 0;
		SELECT set_config('transaction_timeout', '0', false) WHERE current_setting('transaction_timeout', true) IS NOT NULL;
		-- Planning would take longer than running.
		SET plan_cache_mode = force_generic_plan;
		SET jit = off`,
		lease.Milliseconds(), (answerWithin / 2).Milliseconds(), (longestSleep + answerWithin).Milliseconds())
}
