package ledgertest

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/joblock/joblock/ledger"
)

// memory is a ledger.Backend in memory, and the shortest example of one.
type memory struct {
	mu       sync.Mutex
	jobs     map[string]*storedJob
	watchers map[chan struct{}]string // the job that each watches
	changes  int                      // of all jobs, so that no revision comes twice
}

type storedJob struct {
	revision string
	record   ledger.Record
	runs     map[int64]ledger.Entry
	steps    []ledger.Step // newest first
	tally    ledger.Tally
}

func newMemory() *memory {
	return &memory{jobs: map[string]*storedJob{}, watchers: map[chan struct{}]string{}}
}

func (m *memory) String() string { return "ledgertest" }
func (m *memory) Close() error   { return nil }

// job returns a job as it is stored, or an empty one that is not.
func (m *memory) job(name string) *storedJob {
	if j := m.jobs[name]; j != nil {
		return j
	}
	return &storedJob{runs: map[int64]ledger.Entry{}}
}

func (j *storedJob) snapshot() ledger.Snapshot {
	return ledger.Snapshot{Record: j.record, Revision: j.revision, Now: time.Now()}
}

func (j *storedJob) newestRuns(limit int) []ledger.Entry {
	runs := slices.SortedFunc(maps.Values(j.runs), func(a, b ledger.Entry) int { return cmp.Compare(b.Token, a.Token) })
	return runs[:min(len(runs), limit)]
}

func (m *memory) Load(_ context.Context, name string) (ledger.Snapshot, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.job(name).snapshot(), nil
}

func (m *memory) Save(_ context.Context, c ledger.Change) (ledger.Snapshot, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	j := m.job(c.Job)
	if j.revision != c.Revision {
		return j.snapshot(), ledger.ErrConflict
	}
	m.apply(j, c)
	after := j.snapshot()
	after.Watched = slices.Contains(slices.Collect(maps.Values(m.watchers)), c.Job)
	return after, nil
}

func (m *memory) apply(j *storedJob, c ledger.Change) {
	m.changes++
	m.jobs[c.Job], j.record, j.revision = j, c.Record, strconv.Itoa(m.changes)
	for _, run := range c.Runs {
		j.runs[run.Token] = run
	}
	for _, token := range c.Drop {
		delete(j.runs, token)
	}
	if c.Step != nil {
		j.steps = slices.Insert(j.steps, 0, *c.Step)
	}
	j.tally.Apply(c)
	if c.Wakes() {
		m.wake(c.Job)
	}
}

// expire ends the lease of the job's live run, and reports whether there is one.
func (m *memory) expire(name string, edit func(*ledger.Entry)) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	j := m.job(name)
	record := j.record
	if record.Last.State != ledger.Running {
		return false
	}
	record.Last.Expires = record.Last.Started
	edit(&record.Last)
	m.apply(j, ledger.Change{Job: name, Kind: ledger.EndChange, Record: record, Runs: []ledger.Entry{record.Last}})
	return true
}

func (m *memory) Visit(_ context.Context, name string, v ledger.Visit) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.job(name).tally.Add(v)
	return nil
}

func (m *memory) Watch(ctx context.Context, name string) (<-chan struct{}, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	changes := make(chan struct{}, 1)
	m.watchers[changes] = name
	context.AfterFunc(ctx, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.watchers, changes)
	})
	return changes, nil
}

func (m *memory) wake(name string) {
	for changes, watched := range m.watchers {
		if watched == name && len(changes) == 0 {
			changes <- struct{}{}
		}
	}
}

func (m *memory) Runs(_ context.Context, name string, limit int) ([]ledger.Entry, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.job(name).newestRuns(limit), nil
}

func (m *memory) Steps(_ context.Context, name string, limit int) ([]ledger.Step, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	steps := m.job(name).steps
	return slices.Clone(steps[:min(len(steps), limit)]), nil
}

func (m *memory) List(_ context.Context, only string, runs int) (all []ledger.Listing, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, j := range m.jobs {
		if only == "" || only == name {
			tally := ledger.Tally{Skips: j.tally.Skips, Hosts: slices.Clone(j.tally.Hosts)}
			all = append(all, ledger.Listing{Name: name, Snapshot: j.snapshot(), Tally: tally, Runs: j.newestRuns(runs)})
		}
	}
	return all, nil
}

func (m *memory) Delete(_ context.Context, name, revision string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.job(name).revision != revision {
		return ledger.ErrConflict
	}
	delete(m.jobs, name)
	m.wake(name)
	return nil
}
