package ledgercmd

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/joblock/joblock/internal/cli"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/ledger"
)

// show prints a command's result: as JSON, or as the rows that tabulate adds.
func show[T any](in invocation, result T, tabulate func(cli.Table, T)) error {
	if in.JSON {
		return json.NewEncoder(os.Stdout).Encode(result)
	}
	out := bufio.NewWriter(os.Stdout)
	table := cli.NewTable(out)
	tabulate(table, result)
	return cmp.Or(table.Flush(), out.Flush())
}

func listTable(t cli.Table, jobs []ledger.Status) {
	t.Row("JOB", "GATE", "EXECUTOR", "STATE", "LAST RESULT", "LAST START", "LAST SUCCESS", "FAILURES", "SKIPS", "RUNS")
	for _, s := range jobs {
		var last ledger.Run
		if len(s.Runs) > 0 {
			last = s.Runs[0]
		}
		t.Row(s.Name, s.Gate, s.Executor, state(s), outcome(last), cli.Time(last.Started), lastSuccess(s), s.Failures, s.Skips, strip(s))
	}
}

func statusTable(t cli.Table, s ledger.Status) {
	t.Row("job:", s.Name)
	t.Row("gate:", s.Gate)
	t.Row("executor:", s.Executor)
	t.Row("state:", state(s))
	if s.Live != nil {
		t.Row("live:", live(s.Live))
	}
	t.Row("last success:", cli.Time(s.LastSuccess))
	t.Row("failures in a row:", s.Failures)
	t.Row("skips:", s.Skips)
	t.Row()
	t.Row("HOST", "LAST TRIED", "REFUSED WHILE FROZEN", "LAST REFUSED", "ITS SLOT")
	for _, h := range s.Hosts {
		t.Row(h.Name, cli.Time(h.Seen), h.Refusals, cli.Time(h.Refused), cli.Time(h.RefusedSlot))
	}
	t.Row()
	runsTable(t, s.Runs)
}

func historyTable(t cli.Table, h ledger.History) {
	runsTable(t, h.Runs)
	t.Row()
	t.Row("WHEN", "WHO", "ROLE", "STEP")
	for _, s := range h.Steps {
		t.Row(cli.Time(s.At), s.Actor, s.Role, strings.TrimSpace(s.Action+" "+s.Detail))
	}
}

func runsTable(t cli.Table, runs []ledger.Run) {
	t.Row("RUN", "HOST", "SLOT", "STARTED", "TOOK", "RESULT")
	for _, r := range runs {
		took := ""
		if !r.Ended.IsZero() {
			took = r.Ended.Sub(r.Started).Round(time.Millisecond).String()
		}
		t.Row(r.Token, r.Host, cli.Time(r.Slot), cli.Time(r.Started), took, outcome(r))
	}
}

func state(s ledger.Status) string {
	switch {
	case s.Live != nil:
		return "running on " + cli.Text(s.Live.Host)
	case s.Undecided:
		return "needs resolve"
	}
	return "idle"
}

func live(r *ledger.Run) string {
	return fmt.Sprintf("run %d on %s, pid %d, since %s", r.Token, cli.Text(r.Host), r.PID, cli.Time(r.Started))
}

func outcome(r ledger.Run) string {
	word := cmp.Or(r.Outcome, string(r.State))
	if r.Decision != "" {
		word += " (" + string(r.Decision) + ")"
	}
	return word
}

// strip gives a mark for each of a job's latest runs, the newest last.
func strip(s ledger.Status) string {
	var marks strings.Builder
	for _, r := range slices.Backward(s.Runs) {
		marks.WriteByte(mark(r))
	}
	if s.Live != nil {
		marks.WriteByte('>')
	}
	return marks.String()
}

func mark(r ledger.Run) byte {
	switch {
	case r.State == ledger.OK:
		return '+'
	case r.State == ledger.Unknown:
		return '?'
	case r.Outcome == job.TimedOut.String():
		return 't'
	case r.Outcome == job.Canceled.String():
		return 'c'
	case r.Outcome == job.Lost.String():
		return 'l'
	}
	return 'x'
}

func lastSuccess(s ledger.Status) string {
	if s.LastSuccess.IsZero() {
		return "never"
	}
	return age(s.Now.Sub(s.LastSuccess)) + " ago"
}

// age gives a duration in the largest unit that it has two of.
func age(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= 2*day:
		return fmt.Sprintf("%dd", d/day)
	case d >= 2*time.Hour:
		return fmt.Sprintf("%dh", d/time.Hour)
	case d >= 2*time.Minute:
		return fmt.Sprintf("%dm", d/time.Minute)
	}
	return fmt.Sprintf("%ds", max(d, 0)/time.Second)
}
