package ledger

import (
	"context"
	"errors"
	"time"
)

// A Backend keeps the records of jobs for a [Store]. It stores and wakes, and has
// no rules: the Store reads a job's record, decides, and writes a change that
// takes effect only if the record is still the one that it read.
//
// Its methods are called from many goroutines, and must return when ctx ends.
// An error after which another try may do better must wrap [ErrUnreachable].
// Package ledgertest has the tests that every Backend must pass.
type Backend interface {
	// String is a word for logs and errors, such as "pglock".
	String() string

	// Load reads a job's record. A job that has none is no error: its snapshot
	// has the empty Revision and the zero Record.
	Load(ctx context.Context, name string) (Snapshot, error)

	// Save makes all of a change, durably, or none of it. It returns the job as
	// it then stands, and may leave the Record out. If the job's revision is not
	// c.Revision it changes nothing, and returns what Load would with
	// [ErrConflict]. After any other error the change may have been made or not.
	Save(ctx context.Context, c Change) (Snapshot, error)

	// Visit adds a visit to the job's tally, as [Tally.Add] does. It leaves the
	// revision alone and wakes nobody. It need not be durable, and does nothing
	// for a job without a record.
	Visit(ctx context.Context, name string, v Visit) error

	// Watch returns a channel that receives after each later change of the job
	// for which [Change.Wakes] is true, and after Delete, until ctx ends. Several
	// changes may share one signal, and a signal without a change does no harm,
	// so a Backend that cannot tell may signal at intervals.
	Watch(ctx context.Context, name string) (<-chan struct{}, error)

	// Runs returns up to limit of the job's runs, greatest token first.
	Runs(ctx context.Context, name string, limit int) ([]Entry, error)

	// Steps returns up to limit of the job's steps, newest first.
	Steps(ctx context.Context, name string, limit int) ([]Step, error)

	// List describes the job with this name, or every job if name is empty, in
	// any order and with up to runs of the latest runs of each. It leaves out a
	// job without a record.
	List(ctx context.Context, name string, runs int) ([]Listing, error)

	// Delete removes all that is stored of a job, or returns [ErrConflict] if
	// the job's revision is another.
	Delete(ctx context.Context, name, revision string) error

	// Close frees what the Backend holds. The Store calls it once, last.
	Close() error
}

// What a [Backend] has to keep. It may drop the rest by itself.
const (
	StepsKept = 1000                // of each job, the latest
	HostsKept = 90 * 24 * time.Hour // from a host's last visit to a job
)

var (
	// ErrConflict is how a [Backend] says that a job has changed since it was read.
	ErrConflict = errors.New("the job's record has changed")

	// ErrUnreachable marks the errors of a [Backend] that may pass, such as a
	// refused or broken connection. A Store tries again after them.
	ErrUnreachable = errors.New("the server cannot be reached")
)

// Snapshot is a job's record at one moment.
type Snapshot struct {
	Record Record

	// Revision is any text that differs after each saved change, renewals
	// included, and never comes back with another record, even after a restore.
	// It is empty if the job has no record.
	Revision string

	// Now is the server's clock, read during the call.
	Now time.Time

	// CompleteSince is zero for a server that never loses a change that it has
	// confirmed. For others it is the time of the last restart or promotion:
	// changes from before it may be missing. The Store then starts nothing for
	// one lease, doubts the slots that had begun, and takes tokens from the clock.
	CompleteSince time.Time

	// Watched may be set by Save if it woke a watcher. A start from this Store
	// that comes straight back and is willing to wait then lets that one go first.
	Watched bool

	abandoned bool // under Dir: the last run has no end, and its lock is free
}

// Record is what the start rule needs to know of a job. It is small, and may be
// stored as JSON; a Backend may also work most of it out from the job's runs. All
// its times are whole microseconds.
type Record struct {
	Gate     Gate   `json:"gate,omitempty"`
	Executor string `json:"executor,omitempty"`

	Token  int64 `json:"token,omitempty"`  // the greatest given out
	Starts int64 `json:"starts,omitempty"` // grows by one with each run, to pace pruning
	Last   Entry `json:"last,omitzero"`    // the run with the greatest token, or zero

	LatestSlot    time.Time `json:"latest_slot,omitzero"`    // no run has a later slot
	PrunedThrough time.Time `json:"pruned_through,omitzero"` // slots up to here are done, though their runs are gone

	// Schedule and ScheduleSlot are those of the last run that had a crontab
	// expression. The decision Rezone empties them.
	Schedule     string    `json:"schedule,omitempty"`
	ScheduleSlot time.Time `json:"schedule_slot,omitzero"`

	// No rule reads these two, so a Backend may instead work them out from the
	// runs, in List alone.
	LastSuccess time.Time `json:"last_success,omitzero"` // when the last good run ended
	Failures    int       `json:"failures,omitempty"`    // runs since then that are stored as failed or unknown
}

// Entry is a [Run] as it is stored.
type Entry struct {
	Run
	Nonce    int64     `json:"nonce,omitempty"`    // tells runs apart that got one token, as after a failover
	Expires  time.Time `json:"expires,omitzero"`   // the end of its lease
	Schedule string    `json:"schedule,omitempty"` // its crontab expression

	// Only a Backend that sets CompleteSince has to keep these and Run.Gone.
	Lease   time.Duration `json:"lease,omitempty"`
	Decided time.Time     `json:"decided,omitzero"`
}

// Change is one write to a job.
type Change struct {
	Job      string
	Kind     ChangeKind
	Revision string // of the snapshot that it was decided on; empty to create the job
	Record   Record // replaces the job's record

	// CompleteSince is that of the same snapshot. If the server's is another by
	// now, that too is a conflict.
	CompleteSince time.Time

	Runs  []Entry // each replaces the run with its token or is added, in this order
	Drop  []int64 // the tokens of runs to remove
	Step  *Step   // to add, if not nil
	Visit *Visit  // to add to the tally, if not nil

	ResetRefusals bool // do to the tally what [Tally.ResetRefusals] does
}

// ChangeKind says why a [Change] is made. A [Backend] may store all kinds alike.
type ChangeKind int

// The kinds. A holder is cancelled if its renewals are late, so a Backend with
// few connections must not let them wait behind other calls.
const (
	StartChange   ChangeKind = iota + 1 // adds a run
	RenewalChange                       // changes only the last run's Expires
	EndChange                           // ends the last run, or drops it because it never began
	StepChange                          // an operator's step
)

// Wakes reports whether the job's watchers must hear of the change.
func (c Change) Wakes() bool { return c.Kind == EndChange || c.Kind == StepChange }

// Listing is what [Backend.List] says of one job.
type Listing struct {
	Name string
	Snapshot
	Tally Tally
	Runs  []Entry // greatest token first
	Err   error   // why this job cannot be read, if the others can
}
