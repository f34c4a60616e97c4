package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/job"
)

// Freeze lets no host start the job until [Store.Resume], [Store.Assign] or
// [Store.AssignAny]. A run that is live goes on. It is the first step of a handover.
//
// Like the other steps it returns [ErrNoJob] for a job that no host has tried
// yet, and is recorded with who took it and when.
func (s *Store) Freeze(ctx context.Context, name string) error {
	return s.useJob(ctx, "freeze", name, func(ctx context.Context, name string) error { return s.freeze(ctx, name, 0) })
}

func (s *Store) freeze(ctx context.Context, name string, patience time.Duration) error {
	return s.step(ctx, name, "freeze", patience, func(v *view, c *change) error {
		c.record.Gate, c.resetRefusals = Frozen, v.record.Gate != Frozen
		return nil
	})
}

// Resume puts the gate of a frozen job back as it was. Since no other host gets the
// job by that, it need not wait for a run or a decision.
func (s *Store) Resume(ctx context.Context, name string) error {
	return s.useJob(ctx, "resume", name, func(ctx context.Context, name string) error {
		return s.step(ctx, name, "resume", 0, func(v *view, c *change) error {
			if v.record.Gate != Frozen {
				return errTaken
			} else if c.record.Gate = AnyHost; c.record.Executor != "" {
				c.record.Gate = Assigned
			}
			return nil
		})
	})
}

// Drain waits until no run of the job is live; freeze it first, or the next may
// start at once. It returns [ErrUnknownOutcome] while a run whose lease expired
// waits for a decision. Once it has reached the server, it waits through an outage.
func (s *Store) Drain(ctx context.Context, name string) error {
	return s.useJob(ctx, "drain", name, func(ctx context.Context, name string) error { return s.drain(ctx, name, 0) })
}

func (s *Store) drain(ctx context.Context, name string, patience time.Duration) error {
	for w := (watcher{store: s}); ; patience = job.Forever {
		var seen *view
		err := s.step(ctx, name, "drain", patience, func(v *view, _ *change) error {
			seen = v
			return s.settled(v)
		})
		if !errors.Is(err, joblock.ErrBusy) {
			return err
		}
		if _, err := w.await(ctx, seen, job.Forever); err != nil {
			return err
		}
	}
}

// Assign lets only host start the job. It fails while a run is live, with an
// error that matches joblock.ErrBusy, and while a run with an unknown outcome may
// be. It also fails for a host that has never tried a job: after a typo, every
// host would skip for ever.
func (s *Store) Assign(ctx context.Context, name, host string) error {
	return s.useJob(ctx, "assign", name, func(ctx context.Context, name string) error {
		host, err := s.knownHost(ctx, name, host)
		if err != nil {
			return err
		}
		return s.assign(ctx, name, host, 0)
	})
}

func (s *Store) assign(ctx context.Context, name, host string, patience time.Duration) error {
	sent := false
	return s.step(ctx, name, "assign", patience, func(v *view, c *change) error {
		c.record.Gate, c.record.Executor, c.step.Detail = Assigned, host, "to "+host
		if host == "" {
			c.record.Gate, c.step.Detail = AnyHost, "to any host"
		}
		if sent && v.record.Gate == c.record.Gate && v.record.Executor == host {
			return errTaken
		}
		err := s.settled(v)
		sent = sent || err == nil
		return err
	})
}

// AssignAny lets any host start the job, as at first. It fails when
// [Store.Assign] does.
func (s *Store) AssignAny(ctx context.Context, name string) error {
	return s.useJob(ctx, "assign", name, func(ctx context.Context, name string) error { return s.assign(ctx, name, "", 0) })
}

// Handover moves the job to host: it checks the name, and then takes the steps
// [Store.Freeze], [Store.Drain] and [Store.Assign], waiting through any outage.
// If it fails after the first, the job stays frozen and Handover can be called
// again. To roll back, hand the job over to the old host.
func (s *Store) Handover(ctx context.Context, name, host string) error {
	return s.useJob(ctx, "hand over", name, func(ctx context.Context, name string) error {
		host, err := s.knownHost(ctx, name, host)
		if err != nil {
			return err
		}
		if err := s.freeze(ctx, name, job.Forever); err != nil {
			return err
		}
		if err = s.drain(ctx, name, job.Forever); err == nil {
			err = s.assign(ctx, name, host, job.Forever)
		}
		if err != nil {
			return fmt.Errorf("%w; the job stays frozen", err)
		}
		return nil
	})
}

// knownHost returns a host's name as it is stored, if the host has tried a job.
func (s *Store) knownHost(ctx context.Context, name, host string) (string, error) {
	host, err := cleanName("host", host)
	if err != nil {
		return "", err
	}
	var others []string
	for _, jobs := range []string{name, ""} { // this job, and only then all
		found, err := s.list(ctx, jobs, 1)
		if err != nil {
			return "", err
		}
		for _, listing := range found {
			hosts, err := s.hosts(ctx, listing.Job)
			if err != nil && listing.Err == nil {
				return "", err
			}
			for _, h := range hosts {
				if h.Name == host {
					return host, nil
				} else if len(others) < 10 && !slices.Contains(others, h.Name) {
					others = append(others, h.Name)
				}
			}
		}
	}
	slices.Sort(others)
	return "", fmt.Errorf("host %q has never tried a job, so start the job there once; among the hosts that have are %q", host, others)
}
