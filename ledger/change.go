package ledger

import (
	"context"
	"slices"
	"time"

	"github.com/joblock/joblock/internal/outage"
	"github.com/joblock/joblock/ledger/driver"
)

// change is one write to a job, before it is turned into documents.
type change struct {
	on     *view // what it was decided on
	kind   driver.Kind
	record record
	runs   []entry
	drop   []int64 // the tokens of runs to remove
	step   *Step
	visit  *driver.Visit

	resetRefusals bool

	// noteworthy has the change saved even if the start is refused, because the rule has
	// put something into it that must last, such as a new schedule or an expired lease.
	noteworthy bool
}

// change returns a change that stores the job as it is viewed.
func (v *view) change(kind driver.Kind) *change {
	c := &change{on: v, kind: kind, record: v.record, noteworthy: v.corrected}
	if v.lapsed {
		c.put(v.record.Last)
	}
	return c
}

// put makes the change store a run.
func (c *change) put(e entry) {
	c.runs = append(slices.DeleteFunc(c.runs, e.is), e)
	c.record.put(e)
}

// add makes the change store a new run, with the next token.
func (c *change) add(run entry) {
	r := &c.record
	r.Starts++
	if r.Token++; !c.on.completeSince.IsZero() {
		r.Token = max(r.Token, c.on.now.UnixMicro()) // the server may have forgotten a greater token than it has
	}
	run.Token, run.Started = r.Token, c.on.earliest()
	r.LatestSlot = later(r.LatestSlot, run.Slot)
	c.put(run)
}

func (c *change) encode() driver.Change {
	d := driver.Change{
		Job: c.on.name, Kind: c.kind, Revision: c.on.revision, CompleteSince: c.on.completeSince, Record: c.record.encode(),
		Drop: c.drop, Visit: c.visit, ClearNotes: c.resetRefusals, Public: c.record.Last.State == OK,
	}
	if c.kind != driver.Renewal { // a renewal changes only the record's own copy of the last run
		for _, run := range c.runs {
			d.Runs = append(d.Runs, driver.Run{Key: run.Token, Document: run.encode()})
		}
	}
	if c.step != nil {
		d.Step = encode(c.step)
	}
	return d
}

// save returns the job as it stands after the change, or with [driver.ErrConflict] as
// it stands instead.
func (s *Store) save(ctx context.Context, within time.Duration, c *change) (*view, error) {
	asked := time.Now()
	snapshot, err := outage.Ask(ctx, within, func(ctx context.Context) (driver.Snapshot, error) { return s.backend.Save(ctx, c.encode()) })
	switch {
	case err == nil:
		return newView(c.on.name, c.record, snapshot, asked), nil
	case !isConflict(err):
		return nil, err
	}
	v, seeErr := s.see(ctx, c.on.name, snapshot, asked)
	if seeErr != nil {
		return nil, seeErr
	}
	return v, err
}
