package ledger

import (
	"context"
	"errors"
	"slices"

	"github.com/joblock/joblock/internal/outage"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/ledger/driver"
)

// withdraw removes the attempt's run, if one was stored, since it will never begin. If
// the server is away, it goes on trying for as long as the store is open. A run that it
// cannot remove will have an unknown outcome.
func (a *attempt) withdraw(ctx context.Context) {
	// A command closes its store next, so the second try cannot be left for later. The first
	// may meet a conflict with a start that was still on its way, and PostgreSQL holds even
	// that answer back while its synchronous standby is away.
	for range 2 {
		if len(a.sent) == 0 || !errors.Is(a.tryToWithdraw(ctx), ErrUnreachable) {
			return
		}
	}
	a.store.users.Go(func() {
		_ = outage.Persist(a.store.closed, job.Forever, func() error { return a.tryToWithdraw(a.store.closed) })
	})
}

func (a *attempt) tryToWithdraw(ctx context.Context) error {
	v, err := a.store.load(ctx, a.name)
	for err == nil || isConflict(err) {
		c := v.change(driver.End)
		if own := a.own(v); own != nil {
			if err := a.store.dropLast(ctx, c, own.before); err != nil {
				return err
			}
		} else if !slices.ContainsFunc(a.sent, func(s sentStart) bool { return s.revision == v.revision }) {
			return nil
		}
		// A start that was sent may not be stored yet, as when it waits for a standby. So save
		// even if nothing was dropped: the new revision makes that start fail, or if the start
		// is first, this save meets a conflict and the next round drops the run.
		v, err = a.store.save(ctx, outage.AnswerWithin, c)
	}
	return err
}

// dropLast makes a change remove the job's last run, given the record from before it.
func (s *Store) dropLast(ctx context.Context, c *change, before record) error {
	runs, err := s.runs(ctx, c.on, 2)
	r := &c.record
	r.put(r.revive()) // in case it has lapsed
	c.runs, c.drop = nil, []int64{r.Last.Token}
	r.Last, r.LatestSlot, r.ScheduleSlot = entry{}, before.LatestSlot, before.ScheduleSlot
	if len(runs) == 2 {
		r.Last = runs[1] // which may have been resolved since
	}
	return err
}
