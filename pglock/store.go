package pglock

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// Store is the jobs of one database, as seen from one host. It may be used from
// many goroutines. Each holder and each waiter uses one connection.
type Store struct {
	settings
	pool *pgxpool.Pool

	closed context.Context
	close  context.CancelCauseFunc
}

type settings struct {
	host  string
	lease time.Duration
}

// An Option configures a [Store]. A nil Option changes nothing.
type Option func(*settings)

// Host sets the name under which this host runs jobs and is assigned them. The
// default is [os.Hostname].
func Host(name string) Option { return func(s *settings) { s.host = name } }

// Lease sets how long a run counts as live after the database last heard from
// it: from 200 ms to a day, and 30 seconds by default. A holder renews it every
// sixth of that. Without an answer it cancels the job after half, and kills its
// commands after five sixths.
func Lease(d time.Duration) Option { return func(s *settings) { s.lease = d } }

// Open connects to PostgreSQL, and creates or migrates the schema joblock. The
// dsn is a URL or keyword=value pairs; the usual PG* variables and the password
// file fill in what it leaves out, so it may be empty.
func Open(ctx context.Context, dsn string, opts ...Option) (*Store, error) {
	s, err := open(ctx, dsn, opts)
	if err != nil {
		return nil, fmt.Errorf("pglock: %w", err)
	}
	return s, nil
}

func open(ctx context.Context, dsn string, opts []Option) (s *Store, err error) {
	s = &Store{settings: settings{lease: 30 * time.Second}}
	s.host, _ = os.Hostname() // an empty name is refused below
	for _, opt := range opts {
		if opt != nil {
			opt(&s.settings)
		}
	}
	if s.host, err = cleanName("host", s.host); err != nil {
		return nil, err
	}
	if s.lease < 200*time.Millisecond || s.lease > 24*time.Hour {
		return nil, fmt.Errorf("a lease of %v is not from 200ms to 24h", s.lease)
	}

	if s.pool, err = newPool(dsn, s.lease); err != nil {
		return nil, err
	}
	s.closed, s.close = context.WithCancelCause(context.Background())
	if err := s.migrate(ctx); err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

// Close ends the store's waits, which fail, and closes its connections. It
// waits for jobs that are running, so do not call it from one.
func (s *Store) Close() error {
	s.close(errors.New("the store is closed"))
	s.pool.Close()
	return nil
}
