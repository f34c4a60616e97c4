package ledgercmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/joblock/joblock/internal/cli"
	"github.com/joblock/joblock/ledger"
)

const checkNotes = `Without a JOB it checks them all. The exit code is 0 when all is well; 2 for a job
that is late, failing, stuck or undecided; and 3 for an unknown job, an empty
ledger or one that cannot be read.`

// The exit codes of a Nagios plugin.
const (
	exitCritical = 2
	exitUnknown  = 3
)

// limits say what check accepts. A duration of zero accepts any.
type limits struct {
	maxAge, overdue time.Duration
	maxFailures     int
}

// verdict is check's result.
type verdict struct {
	Status   string    `json:"status"` // OK, CRITICAL or UNKNOWN
	Jobs     int       `json:"jobs"`   // how many were read
	Problems []problem `json:"problems"`
	Error    string    `json:"error,omitempty"` // why a job could not be read
}

type problem struct {
	Job    string `json:"job"`
	Kind   string `json:"kind"` // undecided, stuck, failing or late
	Detail string `json:"detail"`
}

func check(in invocation) error {
	var l limits
	in.DurationVar(&l.maxAge, "max-age", 0, "a job is late if its last success is older than this (default: never)")
	in.DurationVar(&l.overdue, "overdue", 0, "a job is stuck if its live run is older than this (default: --max-age)")
	in.IntVar(&l.maxFailures, "max-failures", 0, "a job is failing after more failures in a row than this")
	names, err := in.parse()
	if err != nil {
		return err
	}
	l.overdue = cmp.Or(l.overdue, l.maxAge)

	var jobs []ledger.Status
	unread := in.operate(func(ctx context.Context, s *ledger.Store) (err error) {
		jobs, err = read(ctx, s, names)
		return err
	})
	v, code := verdict{Status: "OK", Jobs: len(jobs), Problems: []problem{}}, 0
	for _, s := range jobs {
		if kind, detail := l.judge(s); kind != "" {
			v.Status, code = "CRITICAL", exitCritical
			v.Problems = append(v.Problems, problem{s.Name, kind, detail})
		}
	}
	if unread != nil {
		v.Status, v.Error, code = "UNKNOWN", unread.Error(), exitUnknown
	}
	if err := show(in, v, func(t cli.Table, v verdict) { t.Row(v.line()) }); err != nil {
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
		} else if unread = append(unread, err); errors.Is(err, ledger.ErrUnreachable) {
			break // each further name would wait for the server again
		}
	}
	return jobs, errors.Join(unread...)
}

// judge returns a job's gravest problem, or nothing if it is well.
func (l limits) judge(s ledger.Status) (kind, detail string) {
	firstRun := s.Live != nil && len(s.Runs) == 0
	excused := len(s.Runs) > 0 && s.Runs[0].Decision == ledger.Done
	switch {
	case s.Undecided:
		return "undecided", "a run's outcome is unknown"
	case s.Live != nil && l.overdue > 0 && s.Now.Sub(s.Live.Started) > l.overdue:
		return "stuck", "running for " + age(s.Now.Sub(s.Live.Started))
	case s.Failures > l.maxFailures && !excused:
		return "failing", fmt.Sprint(s.Failures, " in a row")
	case l.maxAge == 0 || firstRun:
		return "", ""
	case s.LastSuccess.IsZero():
		return "late", "it has never succeeded"
	case s.Now.Sub(s.LastSuccess) > l.maxAge:
		return "late", "last success " + lastSuccess(s)
	}
	return "", ""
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
