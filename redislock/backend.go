package redislock

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/joblock/joblock/ledger"
)

// backend is a [ledger.Backend] on Redis.
type backend struct {
	client redis.UniversalClient
	era    atomic.Pointer[era] // the last that was dated; never nil
	*watchers

	// Holders have a lane of their own, so that no crowd of starts delays a renewal.
	holders, others lane
}

func newBackend(client redis.UniversalClient) *backend {
	b := &backend{client: client, watchers: newWatchers(client), holders: newLane(), others: newLane()}
	b.era.Store(&era{})
	return b
}

func (*backend) String() string { return "redislock" }

func (b *backend) Load(ctx context.Context, name string) (ledger.Snapshot, error) {
	r, err := b.eval(ctx, b.others, loadScript, name)
	return r.Snapshot, err
}

func (b *backend) Save(ctx context.Context, c ledger.Change) (ledger.Snapshot, error) {
	var since, step any = "", ""
	if !c.CompleteSince.IsZero() {
		since = c.CompleteSince.UnixMicro()
	}
	if c.Step != nil {
		step = asJSON{c.Step}
	}
	args := []any{c.Revision, since, rand.Text(), asJSON{c.Record}, step, ledger.StepsKept, c.ResetRefusals, c.Wakes()}
	args = append(args, visitArguments(c.Visit)...)
	for _, run := range c.Runs {
		args = append(args, run.Token, asJSON{run})
	}
	for _, token := range c.Drop {
		args = append(args, token, "")
	}
	lane := b.others
	if c.Kind == ledger.RenewalChange || c.Kind == ledger.EndChange {
		lane = b.holders
	}
	r, err := b.eval(ctx, lane, saveScript, c.Job, args...)
	return r.Snapshot, err
}

func (b *backend) Visit(ctx context.Context, name string, v ledger.Visit) error {
	_, err := b.eval(ctx, b.others, visitScript, name, visitArguments(&v)...)
	return err
}

// visitArguments are those of the scripts' function tally. A nil visit adds nothing.
func visitArguments(v *ledger.Visit) []any {
	if v == nil {
		return []any{"", "", "", "", ""}
	}
	var refusal any = ""
	if v.Refused {
		refusal = asJSON{lastRefusal{v.At, v.Slot}}
	}
	return []any{v.Host, v.At.UnixMicro(), v.At.Add(-ledger.HostsKept).UnixMicro(), v.Skipped, refusal}
}

// lastRefusal is stored under the names that [ledger.HostStatus] has for it.
type lastRefusal struct {
	At   time.Time `json:"refused"`
	Slot time.Time `json:"refused_slot,omitzero"`
}

func (b *backend) Delete(ctx context.Context, name, revision string) error {
	_, err := b.eval(ctx, b.others, deleteScript, name, revision)
	return err
}

// asJSON is an argument that go-redis sends as JSON.
type asJSON struct{ value any }

func (a asJSON) MarshalBinary() ([]byte, error) { return json.Marshal(a.value) }
