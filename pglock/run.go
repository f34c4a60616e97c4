package pglock

import (
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype/zeronull"
)

// State is where a run stands.
type State string

// The states.
const (
	Running State = "running"
	OK      State = "ok"
	Failed  State = "failed"  // it ended in any other way than success
	Unknown State = "unknown" // its lease expired without a result
)

// Run is one run of a job. Its times are by the server's clock.
type Run struct {
	Token    int64     `json:"token"`
	State    State     `json:"state"`
	Outcome  string    `json:"outcome,omitempty"` // job.Outcome's word, once it has ended
	Decision Decision  `json:"decision,omitempty"`
	Host     string    `json:"host"`
	PID      int       `json:"pid"`
	Slot     time.Time `json:"slot,omitzero"`
	Started  time.Time `json:"started"`
	Ended    time.Time `json:"ended,omitzero"`
}

// currentState shows an expired run as unknown before expireRun has made it so.
const currentState = `CASE WHEN state = 'running' AND expires <= clock_timestamp() THEN 'unknown' ELSE state END`

func runColumns(state string) string {
	return `coalesce(token, 0), coalesce(` + state + `, ''), coalesce(outcome, ''), coalesce(decision, ''), coalesce(host, ''), coalesce(pid, 0), slot, started, ended`
}

func selectRuns(state string) string {
	return `SELECT ` + runColumns(state) + ` FROM joblock.run WHERE job_id = $1 ORDER BY token DESC LIMIT $2`
}

// fields are the targets for runColumns.
func (r *Run) fields() []any {
	return []any{&r.Token, &r.State, &r.Outcome, &r.Decision, &r.Host, &r.PID, orZero(&r.Slot), orZero(&r.Started), orZero(&r.Ended)}
}

func scanRun(row pgx.CollectableRow) (r Run, err error) {
	err = row.Scan(r.fields()...)
	return r, err
}

func orZero(t *time.Time) *zeronull.Timestamptz { return (*zeronull.Timestamptz)(t) }

// collect is a batch's callback that scans all of a query's rows.
func collect[T any](all *[]T, scan pgx.RowToFunc[T]) func(pgx.Rows) error {
	return func(rows pgx.Rows) (err error) {
		*all, err = pgx.CollectRows(rows, scan)
		return err
	}
}

func (r Run) holder() string { return fmt.Sprintf("run %d on %s, pid %d", r.Token, r.Host, r.PID) }

func (r Run) unknownOutcome() error {
	return fmt.Errorf("%w (%s): see what it did, then record that with pglock resolve", ErrUnknownOutcome, r.holder())
}
