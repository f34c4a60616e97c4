package pglock

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/joblock/joblock/ledger/driver"
)

// NOTIFY is costly, so a writer sends it only for a job that some store listens for. A
// listener says so by holding a shared advisory lock, and a writer that can get the same
// lock exclusively knows that nobody listens. It keeps the lock until it commits, so a
// listener that arrives meanwhile waits, and then sees the write in its first look. Jobs
// share 64 such locks, so as not to fill the server's table of locks.
const (
	announce = `SELECT pg_advisory_lock_shared(` + lockSpace + `, -1 - id % 64) FROM joblock.job WHERE name = ANY ($1)`

	// The timeout ends the session of a listener that is stopped or cut off.
	listen = `LISTEN joblock; SET idle_session_timeout = '1min'`
)

// The mean times between two looks at the watched jobs.
const (
	lookIfListening = 20 * time.Second       // to keep the session alive
	lookIfPooled    = 150 * time.Millisecond // a pooler does not pass notifications on
	lookAfterError  = 2 * time.Second

	// On a crowded server each look needs a new connection. The pause is this many
	// times what the look took, so that as many waiting hosts keep one connection
	// busy between them, and they slow down when the server does. The ledger's own
	// looks go on meanwhile, so a long pause delays no waiter by more than ten seconds.
	crowdedPauseFactor = 200
	longestPause       = time.Minute
)

// notification is the payload of a NOTIFY, which every user of the database can hear.
type notification struct {
	Job      string          `json:"job"`
	Revision string          `json:"revision,omitempty"`
	Record   json.RawMessage `json:"record,omitempty"`
}

// notificationOf returns the payload for a change. Only the server knows the new revision,
// so the change's random name stands in its place, and joblock.save replaces that.
func notificationOf(c driver.Change, change string) string {
	const longest = 7900 // of 8,000 bytes
	text, err := json.Marshal(notification{c.Job, change, c.Record})
	if !c.Public || err != nil || len(text) > longest {
		text, _ = json.Marshal(notification{Job: c.Job})
	}
	return string(text)
}

// watcher wakes all the waiters of a store from one connection. It looks at their
// jobs in rounds, and between them listens for notifications if it can.
type watcher struct {
	driver.Watchers
	pool    *pool
	closed  context.Context
	stop    context.CancelFunc
	start   sync.Once
	running sync.WaitGroup

	wakes map[string]int64 // each job's count of changes at the last look; used only by the goroutine in run
}

func newWatcher(p *pool) *watcher {
	w := &watcher{pool: p}
	w.closed, w.stop = context.WithCancel(context.Background())
	return w
}

func (w *watcher) Watch(ctx context.Context, job string) (<-chan driver.Signal, error) {
	w.start.Do(func() { w.running.Go(w.run) })
	return w.Watchers.Watch(ctx, job)
}

// run watches whenever anyone waits.
func (w *watcher) run() {
	for w.closed.Err() == nil {
		jobs, changed := w.Jobs()
		if len(jobs) == 0 {
			w.pool.closeIdle()
			select {
			case <-changed.Done():
			case <-w.closed.Done():
			}
			continue
		}
		began, pause := time.Now(), lookAfterError
		ctx, cancel := context.WithTimeout(w.closed, answerWithin)
		// An error is for the waiters to find and report, when they look for themselves.
		_ = w.pool.use(ctx, func(c *conn) error {
			if err := w.look(ctx, c, jobs); err != nil {
				return err
			}
			switch {
			case c.listening:
				pause = 0
				return w.relay(c)
			case c.crowded:
				pause = min(crowdedPauseFactor*time.Since(began), longestPause)
			default:
				pause = lookIfPooled
			}
			return nil
		})
		cancel()
		// Chance keeps hosts that began together from looking together.
		_ = sleep(w.closed, pause/2+rand.N(pause+1))
	}
}

// look wakes the waiters of the jobs that differ from the last look. If c can
// listen, it first has it listen for those jobs.
func (w *watcher) look(ctx context.Context, c *conn, jobs []string) error {
	if c.lasting() && !c.listening {
		if _, err := c.Exec(ctx, c.namespace.sql(listen)); err != nil {
			return err
		}
		c.listening = true
	}
	t := new(transaction)
	if c.listening {
		t.Queue(`SELECT pg_advisory_unlock_all()`)
		t.Queue(announce, jobs)
	}
	var counts []int64
	t.Queue(`SELECT array_agg(coalesce((id::bigint << 32) + wakes, 0) ORDER BY n)
	         FROM unnest($1::text[]) WITH ORDINALITY wanted (name, n) LEFT JOIN joblock.job USING (name)`, jobs).
		QueryRow(func(row pgx.Row) error { return row.Scan(&counts) })
	if err := c.commit(ctx, t); err != nil {
		return err
	}
	before := w.wakes
	w.wakes = map[string]int64{}
	for i, job := range jobs {
		w.wakes[job] = counts[i]
		if count, known := before[job]; !known || count != counts[i] {
			w.Wake(job, driver.Signal{})
		}
	}
	return nil
}

// relay passes notifications on until the next look is due: because a job is watched
// that was not announced, none has been for a second, or the session needs it.
func (w *watcher) relay(c *conn) error {
	for due := time.Now().Add(lookIfListening); w.closed.Err() == nil && time.Now().Before(due); {
		jobs, changed := w.Jobs()
		if slices.ContainsFunc(jobs, func(job string) bool { _, announced := w.wakes[job]; return !announced }) {
			return nil
		}
		until := due
		if len(jobs) == 0 {
			until = time.Now().Add(time.Second)
		}
		ctx, cancel := context.WithDeadline(changed, until)
		stop := context.AfterFunc(w.closed, cancel)
		err := w.passOn(ctx, c)
		stop()
		if cancel(); err != nil || changed.Err() == nil {
			return err
		}
	}
	return nil
}

func (w *watcher) passOn(ctx context.Context, c *conn) error {
	for {
		received, err := c.WaitForNotification(ctx)
		if n := (notification{}); received != nil && json.Unmarshal([]byte(received.Payload), &n) == nil {
			w.Wake(n.Job, driver.Signal{Record: n.Record, Revision: n.Revision})
		}
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (w *watcher) close() {
	w.stop()
	w.running.Wait()
	w.pool.close()
}
