package pglock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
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
	Runs     []Run  `json:"runs"` // the last that are over, newest first

	Hosts []HostStatus `json:"hosts,omitempty"`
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
	Role   string    `json:"role"`  // the database role
	Action string    `json:"action"`
	Detail string    `json:"detail,omitempty"`
}

// History is a job's past, newest first.
type History struct {
	Runs  []Run  `json:"runs"`
	Steps []Step `json:"steps"`
}

// Status describes a job, with its hosts and its last ten runs. It fails for a
// job that no host has tried yet.
func (s *Store) Status(ctx context.Context, name string) (status Status, err error) {
	defer describe(&err, "status of", name)
	id, err := s.jobID(ctx, name)
	if err != nil {
		return Status{}, err
	}
	var (
		batch pgx.Batch
		runs  []Run
	)
	batch.Queue(`SELECT name, gate, coalesce(executor, '') FROM joblock.job WHERE id = $1`, id).QueryRow(into(&status.Name, &status.Gate, &status.Executor))
	batch.Queue(selectRuns(currentState), id, 10).Query(collect(&runs, scanRun))
	batch.Queue(`SELECT name, seen, refusals, refused, refused_slot FROM joblock.host WHERE job_id = $1 ORDER BY name`, id).
		Query(collect(&status.Hosts, func(row pgx.CollectableRow) (h HostStatus, err error) {
			err = row.Scan(&h.Name, &h.Seen, &h.Refusals, orZero(&h.Refused), orZero(&h.RefusedSlot))
			return h, err
		}))
	if err := s.once(ctx, &batch); err != nil {
		return Status{}, err
	}
	status.Runs = []Run{}
	for _, run := range runs {
		status.add(run)
	}
	return status, nil
}

// List describes every job, in the order of their names. It leaves out Hosts,
// and of Runs gives only the last.
func (s *Store) List(ctx context.Context) ([]Status, error) {
	var batch pgx.Batch
	all := []Status{}
	batch.Queue(`
		SELECT name, gate, coalesce(executor, ''), ` + runColumns(currentState) + `
		FROM joblock.job LEFT JOIN LATERAL (SELECT * FROM joblock.run WHERE job_id = job.id ORDER BY token DESC LIMIT 2) run ON true
		ORDER BY name, token DESC`).Query(func(rows pgx.Rows) error {
		var (
			next Status
			run  Run
		)
		_, err := pgx.ForEachRow(rows, append([]any{&next.Name, &next.Gate, &next.Executor}, run.fields()...), func() error {
			if len(all) == 0 || all[len(all)-1].Name != next.Name {
				next.Runs = []Run{}
				all = append(all, next)
			}
			if status := &all[len(all)-1]; run.Token != 0 && len(status.Runs) == 0 {
				status.add(run)
			}
			return nil
		})
		return err
	})
	if err := s.once(ctx, &batch); err != nil {
		return nil, fmt.Errorf("pglock: list: %w", err)
	}
	return all, nil
}

// History returns up to limit of a job's runs, of which at least the last 1,000
// are kept, and as many of its steps, which are all kept.
func (s *Store) History(ctx context.Context, name string, limit int) (history History, err error) {
	defer describe(&err, "history of", name)
	if limit < 1 {
		return History{}, fmt.Errorf("a limit of %d leaves nothing", limit)
	}
	id, err := s.jobID(ctx, name)
	if err != nil {
		return History{}, err
	}
	var batch pgx.Batch
	batch.Queue(selectRuns(currentState), id, limit).Query(collect(&history.Runs, scanRun))
	batch.Queue(`SELECT at, actor, role, action, detail FROM joblock.audit WHERE job_id = $1 ORDER BY id DESC LIMIT $2`, id, limit).
		Query(collect(&history.Steps, pgx.RowToStructByPos[Step]))
	if err := s.once(ctx, &batch); err != nil {
		return History{}, err
	}
	return history, nil
}

func (s *Status) add(run Run) {
	if run.State == Running {
		s.Live = &run
	} else {
		s.Runs = append(s.Runs, run)
	}
}

func (s *Store) jobID(ctx context.Context, name string) (int32, error) {
	name, err := cleanName("job", name)
	if err != nil {
		return 0, err
	}
	var id *int32
	err = s.persist(ctx, time.Now(), func() error {
		var batch pgx.Batch
		batch.Queue(`SELECT (SELECT id FROM joblock.job WHERE name = $1)`, name).QueryRow(into(&id))
		return s.once(ctx, &batch)
	})
	if err != nil {
		return 0, err
	} else if id == nil {
		return 0, errors.New("no host has tried a job of that name")
	}
	return *id, nil
}

func describe(err *error, action, name string) {
	if *err != nil {
		*err = fmt.Errorf("pglock: %s %.100q: %w", action, name, *err)
	}
}
