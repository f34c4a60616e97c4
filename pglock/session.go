package pglock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// session is one user's connection, made again when it breaks.
type session struct {
	store *Store
	conn  *pgxpool.Conn // nil until needed, and after an error
}

// unreachable marks an error after which a new connection may do better.
type unreachable struct{ error }

func (u unreachable) Unwrap() error { return u.error }

// connect makes sure that s has a connection.
func (s *session) connect(ctx context.Context) (err error) {
	if s.conn == nil {
		if s.conn, err = s.store.pool.Acquire(ctx); err != nil {
			return unreachable{err}
		}
	}
	return nil
}

// send runs a batch in one round trip, as one transaction.
func (s *session) send(ctx context.Context, within time.Duration, batch *pgx.Batch) error {
	limited, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	err := s.connect(limited)
	if err == nil {
		if err = s.conn.SendBatch(limited, batch).Close(); err == nil {
			return nil
		}
		if s.conn.Conn().IsClosed() {
			err = unreachable{err}
		}
		s.discard(ctx)
	}
	if ctx.Err() == nil && (limited.Err() != nil || pgconn.Timeout(err)) {
		// Without the context's error, which would pass for the caller's own.
		return unreachable{fmt.Errorf("the database did not answer in time (%s)", err.Error())}
	}
	return err
}

// discard closes the connection, which frees whatever it holds or is granted
// late. After a cancellation it waits a little for the server to do so.
func (s *session) discard(ctx context.Context) {
	conn := s.conn.Conn().PgConn()
	moment, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if _ = conn.Close(moment); ctx.Err() != nil {
		select {
		case <-conn.CleanupDone():
		case <-moment.Done():
		}
	}
	s.close()
}

// close returns the connection to the pool. It must hold no advisory lock.
func (s *session) close() {
	if s.conn != nil {
		s.conn.Release()
		s.conn = nil
	}
}

// persist calls try until it reaches the server: twice at least, since a pooled
// connection may be dead, and then until a deadline.
func (s *Store) persist(ctx context.Context, deadline time.Time, try func() error) error {
	for again := false; ; again = true {
		err := try()
		if !errors.As(err, new(unreachable)) || ctx.Err() != nil || s.closed.Err() != nil {
			return err
		}
		if again && (time.Now().After(deadline) || sleep(ctx, min(s.lease/30, time.Second)) != nil) {
			return err
		}
	}
}

// once runs a batch on a connection from the pool.
func (s *Store) once(ctx context.Context, batch *pgx.Batch) error {
	session := session{store: s}
	defer session.close()
	return session.send(ctx, answerWithin, batch)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}

// into is a batch's callback that scans a query's one row.
func into(values ...any) func(pgx.Row) error {
	return func(row pgx.Row) error { return row.Scan(values...) }
}
