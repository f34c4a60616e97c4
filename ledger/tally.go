package ledger

import (
	"slices"
	"time"
)

// Visit is one host's try to start a job.
type Visit struct {
	Host    string
	At      time.Time
	Slot    time.Time // zero if it had none
	Skipped bool      // it gave up because a run was live
	Refused bool      // it gave up because the job was frozen
}

// Tally is the sum of a job's visits. It is apart from the job's [Record], so
// that a crowd of hosts that skip cannot get in the way of the one that runs.
type Tally struct {
	Skips int          `json:"skips"`
	Hosts []HostStatus `json:"hosts"`
}

// Add counts a visit, and drops the hosts that have not been seen for [HostsKept].
func (t *Tally) Add(v Visit) {
	t.Hosts = slices.DeleteFunc(t.Hosts, func(h HostStatus) bool { return v.At.Sub(h.Seen) > HostsKept })
	i := slices.IndexFunc(t.Hosts, func(h HostStatus) bool { return h.Name == v.Host })
	if i < 0 {
		i, t.Hosts = len(t.Hosts), append(t.Hosts, HostStatus{Name: v.Host})
	}
	host := &t.Hosts[i]
	host.Seen = v.At
	if v.Refused {
		host.Refusals++
		host.Refused, host.RefusedSlot = v.At, v.Slot
	}
	if v.Skipped {
		t.Skips++
	}
}

// ResetRefusals forgets the starts that were refused, when a new freeze begins.
func (t *Tally) ResetRefusals() {
	for i, host := range t.Hosts {
		t.Hosts[i] = HostStatus{Name: host.Name, Seen: host.Seen}
	}
}

// Apply does what a change asks of the tally.
func (t *Tally) Apply(c Change) {
	if c.ResetRefusals {
		t.ResetRefusals()
	}
	if c.Visit != nil {
		t.Add(*c.Visit)
	}
}
