package main

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/joblock/joblock/pglock"
)

// show prints an operation's result for people.
func show(out io.Writer, result any) error {
	t := table{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
	switch result := result.(type) {
	case []pglock.Status:
		t.row("JOB", "GATE", "EXECUTOR", "STATE", "LAST RESULT", "LAST START")
		for _, s := range result {
			var last pglock.Run
			if len(s.Runs) > 0 {
				last = s.Runs[0]
			}
			t.row(text(s.Name), s.Gate, text(s.Executor), state(s), cmp.Or(outcome(last), "-"), moment(last.Started))
		}
	case pglock.Status:
		t.row("job:", text(result.Name))
		t.row("gate:", result.Gate)
		t.row("executor:", text(result.Executor))
		t.row("state:", state(result))
		if result.Live != nil {
			t.row("live:", live(result.Live))
		}
		t.row()
		t.row("HOST", "LAST TRIED", "REFUSED WHILE FROZEN", "LAST REFUSED", "ITS SLOT")
		for _, h := range result.Hosts {
			t.row(text(h.Name), moment(h.Seen), h.Refusals, moment(h.Refused), moment(h.RefusedSlot))
		}
		t.row()
		t.runs(result.Runs)
	case pglock.History:
		t.runs(result.Runs)
		t.row()
		t.row("WHEN", "WHO", "ROLE", "STEP")
		for _, s := range result.Steps {
			t.row(moment(s.At), text(s.Actor), text(s.Role), text(strings.TrimSpace(s.Action+" "+s.Detail)))
		}
	}
	return t.Flush()
}

type table struct{ *tabwriter.Writer }

func (t table) row(cells ...any) {
	words := make([]string, len(cells))
	for i, cell := range cells {
		words[i] = fmt.Sprint(cell)
	}
	_, _ = fmt.Fprintln(t, strings.Join(words, "\t")) // Flush reports a failure
}

func (t table) runs(runs []pglock.Run) {
	t.row("RUN", "HOST", "SLOT", "STARTED", "TOOK", "RESULT")
	for _, r := range runs {
		took := "-"
		if !r.Ended.IsZero() {
			took = r.Ended.Sub(r.Started).Round(time.Millisecond).String()
		}
		t.row(r.Token, text(r.Host), moment(r.Slot), moment(r.Started), took, outcome(r))
	}
}

func state(s pglock.Status) string {
	switch {
	case s.Live != nil:
		return "running on " + text(s.Live.Host)
	case len(s.Runs) > 0 && s.Runs[0].State == pglock.Unknown && s.Runs[0].Decision == "":
		return "needs resolve"
	}
	return "idle"
}

func live(r *pglock.Run) string {
	return fmt.Sprintf("run %d on %s, pid %d, since %s", r.Token, text(r.Host), r.PID, moment(r.Started))
}

func outcome(r pglock.Run) string {
	word := cmp.Or(r.Outcome, string(r.State))
	if r.Decision != "" {
		word += " (" + string(r.Decision) + ")"
	}
	return word
}

func moment(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.Local().Format(time.RFC3339)
}

// text keeps a user's text from breaking the table or steering the terminal.
func text(s string) string {
	if strings.ContainsFunc(s, unicode.IsControl) {
		return strconv.Quote(s)
	}
	return cmp.Or(s, "-")
}
