package driver

import (
	"encoding/json"
	"slices"
	"time"
)

// HostsKept is how many hosts a [Tally] has at most.
const HostsKept = 100

// Visit is one host's try to start a job. The ledger gives it a note if the job was frozen.
type Visit struct {
	Host    string
	At      time.Time
	Skipped bool            // it counts as a skip
	Note    json.RawMessage // to keep for the host and count, if not nil
}

// Tally is the sum of a job's visits. It is apart from the job's record, so that a
// crowd of hosts that skip cannot get in the way of the one that runs.
type Tally struct {
	Skips int
	Hosts []Host
}

// Host is the sum of one host's visits to a job.
type Host struct {
	Name  string
	Seen  time.Time       // at its last visit
	Notes int             // how many of its visits had a note
	Note  json.RawMessage // the last of them, or nil
}

// Add counts a visit, and drops the hosts beyond the [HostsKept] that were seen last.
func (t *Tally) Add(v Visit) {
	if v.Skipped {
		t.Skips++
	}
	i := slices.IndexFunc(t.Hosts, func(h Host) bool { return h.Name == v.Host })
	if i < 0 {
		i, t.Hosts = len(t.Hosts), append(t.Hosts, Host{Name: v.Host})
	}
	if t.Hosts[i].Seen = v.At; v.Note != nil {
		t.Hosts[i].Note = v.Note
		t.Hosts[i].Notes++
	}
	if len(t.Hosts) > HostsKept {
		slices.SortFunc(t.Hosts, func(a, b Host) int { return b.Seen.Compare(a.Seen) })
		t.Hosts = t.Hosts[:HostsKept]
	}
}

// ClearNotes forgets the hosts' notes, and their count.
func (t *Tally) ClearNotes() {
	for i, host := range t.Hosts {
		t.Hosts[i] = Host{Name: host.Name, Seen: host.Seen}
	}
}

// Apply does what a change asks of the tally.
func (t *Tally) Apply(c Change) {
	if c.ClearNotes {
		t.ClearNotes()
	}
	if c.Visit != nil {
		t.Add(*c.Visit)
	}
}
