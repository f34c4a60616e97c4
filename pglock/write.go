package pglock

import (
	"context"
	"slices"
	"time"

	"github.com/joblock/joblock/ledger"
)

// The parts of a change, as JSON. Each begins with the change's number and job.
type (
	part struct {
		N   int    `json:"n"`
		Job string `json:"job"`
	}
	revisionPart struct {
		part
		Revision string `json:"revision"`
	}
	recordPart struct {
		part
		Gate          ledger.Gate `json:"gate"`
		Executor      string      `json:"executor,omitempty"`
		Token         int64       `json:"token"`
		PrunedThrough time.Time   `json:"pruned_through,omitzero"`
	}
	runPart struct {
		part
		ledger.Entry
	}
	tokensPart struct {
		part
		Tokens []int64 `json:"tokens"`
	}
	stepPart struct {
		part
		ledger.Step
	}
	visitPart struct {
		part
		Host    string    `json:"host"`
		At      time.Time `json:"at"`
		Slot    time.Time `json:"slot,omitzero"`
		Refused bool      `json:"refused"`
	}
)

// parts holds the argument of each statement that a write needs.
type parts map[string][]any

func (p parts) add(statement string, part any) { p[statement] = append(p[statement], part) }

// split adds the parts of the change with the number n.
func (p parts) split(n int, c ledger.Change) {
	of, r := part{n, c.Job}, c.Record
	p.add(acceptChanges, revisionPart{of, c.Revision})
	switch c.Kind {
	case ledger.StartChange, ledger.StepChange:
		p.add(putRecords, recordPart{of, r.Gate, r.Executor, r.Token, r.PrunedThrough})
	case onlyVisit:
		of.N = 0
	case deletion:
		p.add(deleteJobs, of)
	}
	for _, run := range c.Runs {
		p.add(putRuns, runPart{of, run})
	}
	if len(c.Drop) > 0 {
		p.add(dropRuns, tokensPart{of, c.Drop})
	}
	if len(c.Drop) > 0 || c.Kind == onlyVisit { // often enough, and not in the way of every start
		p.add(dropHosts, of)
	}
	if c.Step != nil {
		p.add(addSteps, stepPart{of, *c.Step})
		if c.Record.Schedule == "" { // as after the decision Rezone
			p.add(dropSchedules, of)
		}
	}
	if c.ResetRefusals {
		p.add(resetRefusals, of)
	}
	if v := c.Visit; v != nil {
		p.add(addVisits, visitPart{of, v.Host, v.At, v.Slot, v.Refused})
		if v.Skipped {
			p.add(addSkips, of)
		}
	}
	if c.Wakes() || c.Kind == deletion {
		p.add(notifyWaiters, of)
	}
}

// With these kinds, Visit and Delete pass for changes.
const (
	onlyVisit ledger.ChangeKind = -1 - iota
	deletion
)

// written is the answer to a change.
type written struct {
	ledger.Snapshot
	accepted bool
}

func (b *backend) Save(ctx context.Context, c ledger.Change) (ledger.Snapshot, error) {
	queue := &b.writes
	if c.Kind == ledger.RenewalChange {
		queue = &b.renewals
	}
	w, err := queue.do(ctx, c)
	if err == nil && !w.accepted {
		err = ledger.ErrConflict
	} else if err == nil && c.Wakes() {
		b.watcher.wake(c.Job) // behind a pooler, sooner than its next look
	}
	return w.Snapshot, err
}

func (b *backend) Visit(ctx context.Context, name string, v ledger.Visit) error {
	_, err := b.writes.do(ctx, ledger.Change{Job: name, Kind: onlyVisit, Revision: "none", Visit: &v})
	return err
}

func (b *backend) Delete(ctx context.Context, name, revision string) error {
	_, err := b.Save(ctx, ledger.Change{Job: name, Kind: deletion, Revision: revision})
	return err
}

// write makes changes in one transaction, with the statements of statements.go.
func (b *backend) write(ctx context.Context, on *pool, changes []ledger.Change) ([]written, error) {
	var names, created []string
	all := parts{}
	for i, c := range changes {
		all.split(i+1, c)
		if names = append(names, c.Job); c.Revision == "" && c.Kind != deletion {
			created = append(created, c.Job)
		}
	}
	if !b.countsSkips {
		delete(all, addSkips)
	}

	var (
		n                  int
		accepted, notified []int
	)
	t := new(transaction)
	if len(created) > 0 {
		t.Queue(createJobs, created)
	}
	t.Queue(acceptChanges, all[acceptChanges]).QueryRow(into(&accepted))
	for _, statement := range partStatements {
		if len(all[statement]) == 0 {
			continue
		}
		if queued := t.Queue(statement, all[statement]); statement == notifyWaiters {
			queued.Query(each([]any{&n, nil}, func() { notified = append(notified, n) }))
		}
	}
	answers := make([]written, len(changes))
	var after ledger.Snapshot
	t.Queue(`SELECT n, clock_timestamp(), `+revisionOfJob+fromNames+joinLast, names).Query(each([]any{&n, &after.Now, &after.Revision}, func() {
		after.Watched = slices.Contains(notified, n)
		answers[n-1] = written{after, slices.Contains(accepted, n)}
	}))
	if err := on.commit(ctx, t); err != nil {
		return nil, err
	}

	// A change that was refused is answered with the whole job as it now stands.
	var stale []int
	names = nil
	for i, c := range changes {
		if !answers[i].accepted && c.Kind != onlyVisit {
			stale, names = append(stale, i), append(names, c.Job)
		}
	}
	if len(stale) == 0 {
		return answers, nil
	}
	current, err := load(ctx, on, names)
	for i, snapshot := range current {
		answers[stale[i]].Snapshot = snapshot
	}
	return answers, err
}
