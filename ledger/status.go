package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Gate says which hosts may start a job.
type Gate string

// The gates. A handover goes from Assigned, or AnyHost, through Frozen to
// Assigned.
const (
	AnyHost  Gate = "open"     // every host may, as at first
	Assigned Gate = "assigned" // only the executor may
	Frozen   Gate = "frozen"   // none may
)

// Status is where a job stands.
type Status struct {
	Name     string `json:"name"`
	Gate     Gate   `json:"gate"`
	Executor string `json:"executor,omitempty"` // while frozen, the last one
	Live     *Run   `json:"live,omitempty"`
	Runs     []Run  `json:"runs"` // the last ten that are over, newest first

	LastSuccess time.Time `json:"last_success,omitzero"` // when the last good run ended
	Failures    int       `json:"failures"`              // runs in a row that failed or have an unknown outcome
	Skips       int       `json:"skips"`                 // starts that gave up because a run was live

	// Undecided says that the last run's outcome is unknown, and that the job or
	// the run's slot waits for [Store.Resolve].
	Undecided bool `json:"undecided,omitempty"`

	Hosts []HostStatus `json:"hosts,omitempty"`
	Now   time.Time    `json:"now"` // the server's clock when this was read
}

// HostStatus is a host that has tried a job.
type HostStatus struct {
	Name string    `json:"name"`
	Seen time.Time `json:"seen"`

	// Refusals counts its starts that were refused in the latest freeze. Nothing
	// makes up for them, so each may be a missed run.
	Refusals    int       `json:"refusals"`
	Refused     time.Time `json:"refused,omitzero"`      // the last of them
	RefusedSlot time.Time `json:"refused_slot,omitzero"` // and its slot
}

// Step is the record of a freeze, a drain, an assignment or a decision.
type Step struct {
	At     time.Time `json:"at"`
	Actor  string    `json:"actor"` // user@host, as the client said
	Role   string    `json:"role"`  // the database role, if the Backend has one
	Action string    `json:"action"`
	Detail string    `json:"detail,omitempty"`
}

// History is a job's past, newest first.
type History struct {
	Runs  []Run  `json:"runs"`
	Steps []Step `json:"steps"`
}

const statusRuns = 10

// Status describes a job. It returns [ErrNoJob] if no host has tried it yet.
func (s *Store) Status(ctx context.Context, name string) (status Status, err error) {
	err = s.useJob(ctx, "status of", name, func(ctx context.Context, name string) error {
		found, err := s.list(ctx, name, statusRuns+1)
		switch {
		case err != nil:
			return err
		case len(found) == 0:
			return ErrNoJob
		case found[0].Err != nil:
			return found[0].Err
		}
		status = found[0].status()
		return nil
	})
	return status, err
}

// List describes every job, in the order of their names, and leaves out Hosts.
// If some records cannot be read, it returns the other jobs and an error.
func (s *Store) List(ctx context.Context) ([]Status, error) {
	var all []Status
	err := s.use(ctx, func(ctx context.Context) error {
		found, err := s.list(ctx, "", statusRuns+1)
		if err != nil {
			return err
		}
		all = make([]Status, 0, len(found))
		var unread []error
		for _, listing := range found {
			if listing.Err != nil {
				unread = append(unread, listing.Err)
				continue
			}
			listing.Tally.Hosts = nil
			all = append(all, listing.status())
		}
		return errors.Join(unread...)
	})
	slices.SortFunc(all, func(a, b Status) int { return cmp.Compare(a.Name, b.Name) })
	if err != nil {
		err = fmt.Errorf("%s: list: %w", s.backend, err)
	}
	return all, err
}

// listWithin is how long a list of all jobs may take, which grows with their number.
const listWithin = time.Minute

func (s *Store) list(ctx context.Context, name string, runs int) (found []Listing, err error) {
	within := answerWithin
	if name == "" {
		within = listWithin
	}
	err = persist(ctx, 0, func() error {
		found, err = ask(ctx, within, func(ctx context.Context) ([]Listing, error) { return s.backend.List(ctx, name, runs) })
		return err
	})
	return found, err
}

func (l Listing) status() Status {
	v := newView(l.Name, l.Snapshot, time.Now())
	r := v.Record
	status := Status{
		Name: l.Name, Gate: r.Gate, Executor: r.Executor, Runs: make([]Run, 0, len(l.Runs)),
		LastSuccess: r.LastSuccess, Failures: r.Failures, Skips: l.Tally.Skips,
		Undecided: r.Last.mayLive() || (r.Last.undecided() && !r.Last.Slot.IsZero()),
		Hosts:     slices.SortedFunc(slices.Values(l.Tally.Hosts), func(a, b HostStatus) int { return cmp.Compare(a.Name, b.Name) }),
		Now:       stored(v.Now),
	}
	for _, entry := range v.current(l.Runs) {
		if run := entry.Run; run.State == Running {
			status.Live = &run
		} else if len(status.Runs) < statusRuns {
			status.Runs = append(status.Runs, run)
		}
	}
	return status
}

// History returns up to limit of a job's runs and as many of its steps. At least
// the last 1,000 of each are kept.
func (s *Store) History(ctx context.Context, name string, limit int) (history History, err error) {
	err = s.useJob(ctx, "history of", name, func(ctx context.Context, name string) error {
		if limit < 1 {
			return fmt.Errorf("a limit of %d leaves nothing", limit)
		}
		limit = min(limit, allRuns)
		return persist(ctx, 0, func() error {
			v, err := s.loadKnown(ctx, name)
			if err != nil {
				return err
			}
			runs, err := ask(ctx, answerWithin, func(ctx context.Context) ([]Entry, error) { return s.backend.Runs(ctx, name, limit) })
			if err != nil {
				return err
			}
			steps, err := ask(ctx, answerWithin, func(ctx context.Context) ([]Step, error) { return s.backend.Steps(ctx, name, limit) })
			if err != nil {
				return err
			}
			history = History{Runs: make([]Run, len(runs)), Steps: append([]Step{}, steps...)}
			for i, entry := range v.current(runs) {
				history.Runs[i] = entry.Run
			}
			return nil
		})
	})
	return history, err
}

// loadKnown is load for a job that must have a record.
func (s *Store) loadKnown(ctx context.Context, name string) (*view, error) {
	v, err := s.load(ctx, name)
	if err == nil && v.Revision == "" {
		return nil, ErrNoJob
	}
	return v, err
}
