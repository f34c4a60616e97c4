package ledgertest

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/joblock/joblock/ledger"
)

// These subtests call the Backend directly, with changes like those of a Store.

func (s *suite) load(b ledger.Backend) ledger.Snapshot {
	s.Helper()
	snapshot, err := b.Load(s.ctx, s.name)
	s.ok(err)
	return snapshot
}

// save returns the job after the change.
func (s *suite) save(b ledger.Backend, c ledger.Change) ledger.Snapshot {
	s.Helper()
	after, err := b.Save(s.ctx, c)
	s.ok(err)
	after.Record = c.Record
	return after
}

// change returns a change that makes run the job's last.
func (s *suite) change(on ledger.Snapshot, kind ledger.ChangeKind, run ledger.Entry) ledger.Change {
	c := ledger.Change{Job: s.name, Kind: kind, Revision: on.Revision, CompleteSince: on.CompleteSince, Record: on.Record, Runs: []ledger.Entry{run}}
	r := &c.Record
	r.Gate, r.Token, r.Starts, r.Last = ledger.AnyHost, run.Token, run.Token, run
	r.LatestSlot, r.Schedule, r.ScheduleSlot = run.Slot, run.Schedule, run.Slot
	return c
}

func (s *suite) start(on ledger.Snapshot, nonce int64) ledger.Change {
	now, token := on.Now.UTC().Truncate(time.Microsecond), on.Record.Token+1
	return s.change(on, ledger.StartChange, ledger.Entry{
		Run:   ledger.Run{Token: token, State: ledger.Running, Host: "a", PID: 7, Slot: s.slot.Add(time.Duration(token) * time.Minute), Started: now},
		Nonce: nonce, Expires: now.Add(time.Hour), Schedule: "* * * * *",
	})
}

func (s *suite) renew(on ledger.Snapshot) ledger.Change {
	run := on.Record.Last
	run.Expires = run.Expires.Add(time.Microsecond)
	return s.change(on, ledger.RenewalChange, run)
}

func (s *suite) end(on ledger.Snapshot) ledger.Change {
	run := on.Record.Last
	run.State, run.Outcome, run.Ended = ledger.OK, "succeeded", run.Started.Add(time.Microsecond)
	c := s.change(on, ledger.EndChange, run)
	c.Record.LastSuccess = run.Ended
	return c
}

// comparableRecord leaves out of a record what a Backend need not keep as it was given.
func comparableRecord(r ledger.Record) ledger.Record {
	r.Last, r.LastSuccess, r.Failures = comparableRun(r.Last), time.Time{}, 0
	r.LatestSlot, r.PrunedThrough, r.ScheduleSlot = r.LatestSlot.UTC(), r.PrunedThrough.UTC(), r.ScheduleSlot.UTC()
	return r
}

func comparableRun(e ledger.Entry) ledger.Entry {
	e.Slot, e.Started, e.Ended, e.Expires = e.Slot.UTC(), e.Started.UTC(), e.Ended.UTC(), e.Expires.UTC()
	return e
}

func (s *suite) keepsWhatIsSaved() {
	writer, reader := s.backend(), s.backend()
	state := s.load(writer)
	s.equal("the revision of a new job", state.Revision, "")
	s.equal("whether Now is set", state.Now.IsZero(), false)

	// The nonce is one that a floating-point number would round.
	start := func(on ledger.Snapshot) ledger.Change { return s.start(on, 1<<62+1) }
	seen := map[string]bool{"": true}
	for _, next := range []func(ledger.Snapshot) ledger.Change{start, s.renew, s.renew, s.end, start, s.end} {
		state = s.save(writer, next(state))
		s.equal("whether the revision was seen before", seen[state.Revision], false)
		s.equal("whether Save sets Now", state.Now.IsZero(), false)
		seen[state.Revision] = true

		s.ok(reader.Visit(s.ctx, s.name, ledger.Visit{Host: "b", At: state.Now, Skipped: true}))
		loaded := s.load(reader)
		s.equal("the revision after a visit", loaded.Revision, state.Revision)
		s.equal("the record", comparableRecord(loaded.Record), comparableRecord(state.Record))
		runs, err := reader.Runs(s.ctx, s.name, 1)
		s.ok(err)
		s.equal("the number of runs", len(runs), 1)
		s.equal("the last run", comparableRun(runs[0]), state.Record.Last)
	}
}

func (s *suite) refusesAStaleRevision() {
	b := s.backend()
	missing := s.load(b)
	started := s.save(b, s.start(missing, 1))
	renewed := s.save(b, s.renew(started))
	for _, stale := range []ledger.Change{s.start(missing, 2), s.renew(started), s.end(started)} {
		instead, err := b.Save(s.ctx, stale)
		s.is(err, ledger.ErrConflict)
		s.equal("the revision that comes with a conflict", instead.Revision, renewed.Revision)
		s.equal("the record that comes with a conflict", comparableRecord(instead.Record), comparableRecord(renewed.Record))
	}
	s.is(b.Delete(s.ctx, s.name, started.Revision), ledger.ErrConflict)

	// The same token in a new life of the job, as after a failover that lost a run.
	s.ok(b.Delete(s.ctx, s.name, s.save(b, s.end(renewed)).Revision))
	_, err := b.Save(s.ctx, s.renew(started))
	s.is(err, ledger.ErrConflict)
	s.save(b, s.start(missing, 3))
	_, err = b.Save(s.ctx, s.renew(started))
	s.is(err, ledger.ErrConflict)
}

func (s *suite) oneOfManySavesWins() {
	hosts := []ledger.Backend{s.backend(), s.backend(), s.backend()}
	for range 10 {
		var (
			on      = s.load(hosts[0])
			group   sync.WaitGroup
			winners atomic.Int64
		)
		for i := range 6 {
			group.Go(func() {
				if _, err := hosts[i%len(hosts)].Save(s.ctx, s.start(on, int64(i+1))); err == nil {
					winners.Add(1)
				} else if !errors.Is(err, ledger.ErrConflict) {
					s.Error(err)
				}
			})
		}
		group.Wait()
		s.equal("the saves that succeeded on one revision", winners.Load(), int64(1))
		s.save(hosts[0], s.end(s.load(hosts[0])))
	}
}

func (s *suite) dropsRuns() {
	b := s.backend()
	state := s.load(b)
	for range 11 {
		state = s.save(b, s.end(s.save(b, s.start(state, 1))))
	}
	pruning := s.start(state, 1)
	pruning.Drop, pruning.Record.PrunedThrough = []int64{7, 6, 5, 4, 3, 2}, s.slot
	withdrawal := s.end(s.save(b, pruning))
	withdrawal.Runs, withdrawal.Drop, withdrawal.Record.Last = nil, []int64{12}, state.Record.Last
	s.save(b, withdrawal)

	record := comparableRecord(s.load(b).Record)
	s.equal("the last run", record.Last, comparableRun(state.Record.Last))
	s.equal("the greatest token", record.Token, int64(12))
	s.equal("PrunedThrough", record.PrunedThrough, s.slot)
	runs, err := b.Runs(s.ctx, s.name, 100)
	s.ok(err)
	var tokens []int64
	for _, run := range runs {
		tokens = append(tokens, run.Token)
	}
	s.equal("the runs that are left", tokens, []int64{11, 10, 9, 8, 1})
}

func (s *suite) wakesWatchers() {
	writer, watcher := s.backend(), s.backend()
	state := s.save(writer, s.start(s.load(writer), 1))
	var watches []<-chan struct{}
	for range 2 {
		changes, err := watcher.Watch(s.ctx, s.name)
		s.ok(err)
		watches = append(watches, changes)
	}
	s.save(writer, s.end(state))
	for _, changes := range watches {
		select {
		case <-changes:
		case <-s.ctx.Done():
			s.Fatal("the end of a run did not wake every watcher")
		}
	}
}
