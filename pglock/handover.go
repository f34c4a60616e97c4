package pglock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/joblock/joblock/job"
)

// Freeze lets no host start the job until [Store.Assign] or [Store.AssignAny].
// A run that is live goes on. It is the first step of a handover.
//
// Like the other steps it fails for a job that no host has tried yet, and is
// recorded with who took it and when.
func (s *Store) Freeze(ctx context.Context, name string) error {
	return s.change(ctx, "freeze", name, func(c *change) (string, error) {
		if c.gate != Frozen {
			c.Queue(`UPDATE joblock.job SET gate = 'frozen' WHERE id = $1`, c.jobID)
			c.Queue(`UPDATE joblock.host SET refusals = 0, refused = NULL, refused_slot = NULL WHERE job_id = $1`, c.jobID)
		}
		return "", nil
	})
}

// Drain waits until no run of the job is live; freeze it first, or the next may
// start at once. It returns [ErrUnknownOutcome] if the last run expired.
func (s *Store) Drain(ctx context.Context, name string) error {
	for {
		err := s.change(ctx, "drain", name, func(c *change) (string, error) { return "", c.settled() })
		if !errors.As(err, new(*job.BusyError)) {
			return err
		}
		if err := sleep(ctx, pollEvery); err != nil {
			return err
		}
	}
}

// Assign lets only host start the job. It fails while a run is live, with an
// error that matches joblock.ErrBusy, and while the last outcome is unknown. It
// also fails for a host that has never tried a job: after a typo, every
// host would skip for ever.
func (s *Store) Assign(ctx context.Context, name, host string) error {
	host, err := s.knownHost(ctx, host)
	if err != nil {
		return fmt.Errorf("pglock: assign %.100q: %w", name, err)
	}
	return s.assign(ctx, name, Assigned, host)
}

// AssignAny lets any host start the job, as at first. It fails when
// [Store.Assign] does.
func (s *Store) AssignAny(ctx context.Context, name string) error {
	return s.assign(ctx, name, AnyHost, "")
}

func (s *Store) assign(ctx context.Context, name string, gate Gate, host string) error {
	return s.change(ctx, "assign", name, func(c *change) (string, error) {
		c.Queue(`UPDATE joblock.job SET gate = $2, executor = nullif($3, '') WHERE id = $1`, c.jobID, gate, host)
		if gate == AnyHost {
			return "to any host", c.settled()
		}
		return "to " + host, c.settled()
	})
}

// Handover moves the job to host: it checks the name, and then takes the steps
// [Store.Freeze], [Store.Drain] and [Store.Assign]. If it fails after the first,
// the job stays frozen and Handover can be called again. To roll back, hand
// the job over to the old host.
func (s *Store) Handover(ctx context.Context, name, host string) error {
	if _, err := s.knownHost(ctx, host); err != nil {
		return fmt.Errorf("pglock: hand over %.100q: %w", name, err)
	}
	if err := s.Freeze(ctx, name); err != nil {
		return err
	}
	err := s.Drain(ctx, name)
	if err == nil {
		err = s.Assign(ctx, name, host)
	}
	if err != nil {
		return fmt.Errorf("%w; the job stays frozen", err)
	}
	return nil
}

func (s *Store) knownHost(ctx context.Context, host string) (string, error) {
	host, err := cleanName("host", host)
	if err != nil {
		return "", err
	}
	var (
		batch pgx.Batch
		known bool
		some  []string
	)
	batch.Queue(`
		SELECT EXISTS (SELECT FROM joblock.host WHERE name = $1),
		       ARRAY(SELECT name FROM joblock.host GROUP BY name ORDER BY max(seen) DESC LIMIT 10)`, host).QueryRow(into(&known, &some))
	if err := s.once(ctx, &batch); err != nil || known {
		return host, err
	}
	slices.Sort(some)
	return "", fmt.Errorf("host %q has never tried a job, so start the job there once; the latest hosts are %q", host, some)
}

// Decision is what a person says of a run whose outcome is unknown.
type Decision string

// The decisions. Either lets the job start again.
const (
	Done  Decision = "done"  // the run's slot is used up
	Retry Decision = "retry" // the run's slot may be run again
)

// Resolve records a decision on the job's last run, whose outcome must be
// unknown. Make sure first that its process is gone. Retry can also reopen the
// slot of a last run that failed.
func (s *Store) Resolve(ctx context.Context, name string, d Decision) error {
	return s.change(ctx, "resolve", name, func(c *change) (string, error) {
		switch last := c.last; {
		case d != Done && d != Retry:
			return "", fmt.Errorf("the decision must be %q or %q", Done, Retry)
		case last.State == Running:
			return "", c.settled()
		case last.Decision != "":
			return "", fmt.Errorf("nothing to resolve: run %d was decided as %q", last.Token, last.Decision)
		case last.State != Unknown && (last.State != Failed || d != Retry || last.Slot.IsZero()):
			return "", errors.New("nothing to resolve: no run has an unknown outcome")
		}
		c.Queue(`UPDATE joblock.run SET decision = $3 WHERE job_id = $1 AND token = $2`, c.jobID, c.last.Token, d)
		return fmt.Sprintf("run %d: %s", c.last.Token, d), nil
	})
}

// change is an operator's step: the job as it stands, and what to write.
type change struct {
	pgx.Batch
	jobID int32
	gate  Gate
	last  Run // zero if there is none
}

// settled returns nil if no run is live or waits for a decision.
func (c *change) settled() error {
	switch {
	case c.last.State == Running:
		return &job.BusyError{Holder: c.last.holder(), Since: c.last.Started}
	case c.last.State == Unknown && c.last.Decision == "":
		return c.last.unknownOutcome()
	}
	return nil
}

// change calls decide while no run of the job can start, and then commits what
// decide has queued, with a record of the step.
func (s *Store) change(ctx context.Context, action, name string, decide func(*change) (detail string, err error)) (err error) {
	defer describe(&err, action, name)
	var c change
	if c.jobID, err = s.jobID(ctx, name); err != nil {
		return err
	}
	session := session{store: s}
	defer session.close()

	var (
		read pgx.Batch
		runs []Run
	)
	read.Queue(`BEGIN`)
	read.Queue(lockJob, c.jobID)
	read.Queue(expireRun, c.jobID)
	// Keeps a late finish from changing the run between our look and our write.
	read.Queue(`SELECT FROM joblock.run WHERE job_id = $1 AND token = (SELECT last_token FROM joblock.job WHERE id = $1) AND state = 'unknown' FOR UPDATE`, c.jobID)
	read.Queue(`SELECT gate FROM joblock.job WHERE id = $1`, c.jobID).QueryRow(into(&c.gate))
	read.Queue(selectRuns(`state`), c.jobID, 1).Query(collect(&runs, scanRun))
	if err := session.send(ctx, answerWithin, &read); err != nil {
		return err
	}
	if len(runs) > 0 {
		c.last = runs[0]
	}

	detail, refusal := decide(&c)
	if refusal == nil {
		c.Queue(`INSERT INTO joblock.audit (job_id, actor, action, detail) VALUES ($1, $2, $3, $4)`, c.jobID, s.actor(), action, detail)
	} else {
		c.Batch = pgx.Batch{}
	}
	c.Queue(`COMMIT`)
	return cmp.Or(refusal, session.send(ctx, answerWithin, &c.Batch))
}

func (s *Store) actor() string {
	if u, err := user.Current(); err == nil {
		return u.Username + "@" + s.host
	}
	return strconv.Itoa(os.Getuid()) + "@" + s.host
}
