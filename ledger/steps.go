package ledger

import (
	"context"
	"errors"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/joblock/joblock/internal/account"
	"github.com/joblock/joblock/internal/outage"
	"github.com/joblock/joblock/internal/wait"
	"github.com/joblock/joblock/ledger/driver"
)

// Forget removes all that the store has of a job: its slots may run again, and its
// tokens may start again from 1. It fails while a run is live, with an error that
// matches joblock.ErrBusy, and while a run with an unknown outcome may be.
func (s *Store) Forget(ctx context.Context, name string) error {
	return s.useJob(ctx, "forget", name, func(ctx context.Context, name string) error {
		sent := false
		return s.update(ctx, name, 0, func(v *view) error {
			if v.revision == "" && sent {
				return nil // only the answer was lost
			} else if v.revision == "" {
				return ErrNoJob
			} else if err := s.settled(v); err != nil {
				return err
			}
			sent = true
			_, err := outage.Ask(ctx, outage.AnswerWithin, func(ctx context.Context) (any, error) { return nil, s.backend.Delete(ctx, name, v.revision) })
			return err
		})
	})
}

// settled returns nil if no run of the job is or may be live.
func (s *Store) settled(v *view) error {
	switch last := v.record.Last; {
	case last.State == Running:
		return last.busy(v.now)
	case last.mayLive():
		return last.unknownOutcome()
	}
	for _, open := range slices.Backward(v.record.Undecided) {
		if !open.Gone {
			return v.record.unknownOutcome(open)
		}
	}
	return v.recovered(s.lease)
}

// errTaken ends a step without an error and without a write: there is nothing to do, or
// an earlier try has stored it and only the answer was lost.
var errTaken = errors.New("the step has been taken")

// step takes an operator's step. Its decide function fills the change in, or
// refuses; it is called again if the job changes in the meantime.
func (s *Store) step(ctx context.Context, name, action string, patience time.Duration, decide func(*view, *change) error) error {
	return s.update(ctx, name, patience, func(v *view) error {
		if v.revision == "" {
			return ErrNoJob
		} else if err := v.record.understood(); err != nil {
			return err
		}
		c := v.change(driver.Other)
		c.step = &Step{At: v.earliest(), Action: action}
		if err := decide(v, c); errors.Is(err, errTaken) {
			return nil
		} else if err != nil {
			return err
		}
		c.step.Actor = s.actor()
		_, err := s.save(ctx, outage.AnswerWithin, c)
		return err
	})
}

// update loads the job and calls write, until that no longer meets a conflict, a
// server that is recovering, or an outage that patience covers.
func (s *Store) update(ctx context.Context, name string, patience time.Duration, write func(*view) error) error {
	return outage.Persist(ctx, patience, func() error {
		for {
			v, err := s.load(ctx, name)
			if err == nil {
				err = write(v)
			}
			var recovery notYet
			if !isConflict(err) && !errors.As(err, &recovery) {
				return err
			}
			if err := wait.Sleep(ctx, time.Duration(recovery)); err != nil {
				return err
			}
		}
	})
}

func (s *Store) actor() string {
	if user, err := account.Current(); err == nil {
		return user.Name + "@" + s.host
	}
	return strconv.Itoa(os.Getuid()) + "@" + s.host
}
