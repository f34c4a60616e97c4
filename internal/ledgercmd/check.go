package ledgercmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/joblock/joblock/internal/cli"
	"github.com/joblock/joblock/internal/health"
	"github.com/joblock/joblock/ledger"
)

const checkNotes = `Without a JOB it checks them all. A job with a schedule is late when a slot has
had no run, and needs no options. The exit code is 0 when all is well; 1 for a
job that is frozen; 2 for one that is late, failing, stuck or undecided; and 3
for an unknown job, an empty ledger or one that cannot be read.`

// The exit codes of a Nagios plugin.
const (
	exitWarning  = 1
	exitCritical = 2
	exitUnknown  = 3
)

// verdict is check's result.
type verdict struct {
	Status   string    `json:"status"` // OK, WARNING, CRITICAL or UNKNOWN
	Jobs     int       `json:"jobs"`   // how many were read
	Problems []problem `json:"problems"`
	Error    string    `json:"error,omitempty"` // why a job could not be read
}

type problem struct {
	Job    string      `json:"job"`
	Kind   health.Kind `json:"kind"`
	Detail string      `json:"detail"`
}

func check(in invocation) error {
	var l health.Limits
	in.DurationVar(&l.MaxAge, "max-age", 0, "a job is late if its last success is older than this (default: never)")
	in.DurationVar(&l.Overdue, "overdue", 0, "a job is stuck if its live run is older than this (default: --max-age)")
	in.IntVar(&l.MaxFailures, "max-failures", 0, "a job is failing after more failures in a row than this")
	names, err := in.parse()
	if err != nil {
		return err
	}
	l.Overdue = cmp.Or(l.Overdue, l.MaxAge)

	var jobs []ledger.Status
	unread := in.withStore(context.Background(), 0, func(ctx context.Context, s *ledger.Store) (err error) {
		jobs, err = read(ctx, s, names)
		return err
	})
	v, code := verdict{Status: "OK", Jobs: len(jobs), Problems: []problem{}}, 0
	var warnings []problem
	for _, s := range jobs {
		switch kind, detail := l.Judge(s); kind {
		case health.Well:
		case health.Frozen, health.Unwatched:
			warnings = append(warnings, problem{s.Name, kind, detail})
		default:
			v.Problems = append(v.Problems, problem{s.Name, kind, detail})
		}
	}
	if len(v.Problems) > 0 {
		v.Status, code = "CRITICAL", exitCritical
	} else if len(warnings) > 0 {
		v.Status, code = "WARNING", exitWarning
	}
	v.Problems = append(v.Problems, warnings...)
	if unread != nil {
		v.Status, v.Error, code = "UNKNOWN", unread.Error(), exitUnknown
	}
	if err := show(in, v, func(p *page, v verdict) { p.WriteString(cli.Text(v.line()) + "\n") }); err != nil {
		return &cli.ExitError{Code: exitUnknown, Err: err}
	}
	return &cli.ExitError{Code: code}
}

// read returns the jobs with these names, or else all. Beside an error it returns
// those that it could read.
func read(ctx context.Context, s *ledger.Store, names []string) (jobs []ledger.Status, err error) {
	if len(names) == 0 {
		// A monitor that looks in the wrong place must not report that all is well.
		if jobs, err = s.List(ctx); err == nil && len(jobs) == 0 {
			err = errors.New("the ledger has no jobs")
		}
		return jobs, err
	}
	var unread []error
	for _, name := range names {
		status, err := s.Status(ctx, name)
		if err == nil {
			jobs = append(jobs, status)
		} else if unread = append(unread, withSuggestion(ctx, s, name, err)); errors.Is(err, ledger.ErrUnreachable) {
			break // each further name would wait for the server again
		}
	}
	return jobs, errors.Join(unread...)
}

// line is the verdict on one line, short enough for a pager.
func (v verdict) line() string {
	const mostShown = 10
	var parts []string
	if v.Error != "" {
		parts = strings.Split(v.Error, "\n")
	}
	for _, p := range v.Problems {
		parts = append(parts, fmt.Sprintf("%s is %s (%s)", cli.Text(p.Job), p.Kind, p.Detail))
	}
	switch {
	case len(parts) > mostShown:
		parts = append(parts[:mostShown], fmt.Sprintf("and %d more", len(parts)-mostShown))
	case len(parts) == 0 && v.Jobs == 1:
		return "OK: 1 job is well"
	case len(parts) == 0:
		return fmt.Sprintf("OK: %d jobs are well", v.Jobs)
	}
	// To Nagios, a bar starts the performance data.
	return v.Status + ": " + strings.ReplaceAll(strings.Join(parts, "; "), "|", "¦")
}
