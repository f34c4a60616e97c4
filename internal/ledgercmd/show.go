package ledgercmd

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/joblock/joblock/internal/cli"
	"github.com/joblock/joblock/internal/health"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/ledger"
)

func listPage(p *page, jobs []ledger.Status) {
	rows := make([]row, len(jobs))
	for i, s := range jobs {
		word, _ := state(s)
		fields, next := strings.Fields(s.Schedule), ""
		if len(fields) > 0 && strings.Contains(fields[0], "TZ=") {
			fields = fields[1:] // status has the zone, and the next slot is in local time
		}
		if !s.Next.IsZero() {
			next = s.Next.Local().Format("Jan _2 15:04")
		}
		rows[i].cells = []string{s.Name, word, strings.Join(fields, " "), next, lastSuccess(s), strip(s)}
		if s.Executor != "" {
			rows[i].notes = []string{"assigned to " + cli.Text(s.Executor)}
		}
	}
	p.table([]string{"JOB", "STATE", "SCHEDULE", "NEXT", "LAST OK", "RUNS"}, rows)
	if len(jobs) == 0 {
		p.wrap("", "the ledger has no jobs")
	}
}

func statusPage(p *page, s ledger.Status) {
	word, detail := state(s)
	p.fact("job", s.Name)
	p.fact("state", word+bracketed(detail))
	p.fact("undecided", slots(s.UndecidedSlots))
	if s.Live != nil {
		p.fact("live", live(s.Live))
	}
	if s.Gate != ledger.AnyHost {
		p.fact("gate", string(s.Gate))
		p.fact("executor", s.Executor)
	}
	p.fact("schedule", s.Schedule+bracketed(s.Zone))
	if !s.Next.IsZero() {
		p.fact("next", slot(s.Next)+s.Next.Local().Format(" MST")+", in "+health.Age(s.Next.Sub(s.Now)))
	}
	p.fact("missed", slots(s.Missed))
	if p.fact("last success", strings.TrimPrefix(moment(s.LastSuccess)+", "+lastSuccess(s), ", ")); s.Skips > 0 {
		p.fact("skips", strconv.Itoa(s.Skips))
	}
	hostsTable(p, s.Hosts)
	runsTable(p, s.Runs)
	if i := slices.IndexFunc(s.Runs, func(r ledger.Run) bool { return r.Output != "" }); i >= 0 && s.Failures > 0 {
		output(p, s.Runs[i])
	}
}

func historyPage(p *page, h ledger.History) {
	runsTable(p, h.Runs)
	rows := make([]row, len(h.Steps))
	for i, s := range h.Steps {
		rows[i].cells = []string{moment(s.At), s.Actor, s.Role, strings.TrimSpace(s.Action + " " + s.Detail)}
	}
	p.table([]string{"WHEN", "WHO", "ROLE", "STEP"}, rows)
	for _, r := range h.Runs {
		if r.Output != "" {
			output(p, r)
		}
	}
}

// hostsTable lists the hosts that have tried a job, unless that is only this one and it
// was never refused.
func hostsTable(p *page, hosts []ledger.HostStatus) {
	if len(hosts) == 1 && hosts[0].Refusals == 0 && isThisHost(hosts[0].Name) {
		return
	}
	rows := make([]row, len(hosts))
	for i, h := range hosts {
		rows[i].cells = []string{h.Name, moment(h.Seen)}
		if h.Refusals > 0 {
			rows[i].notes = []string{fmt.Sprintf("refused while frozen: %d, last at %s%s", h.Refusals, moment(h.Refused), bracketed(slot(h.RefusedSlot)))}
		}
	}
	p.table([]string{"HOST", "LAST TRIED"}, rows)
}

func isThisHost(name string) bool {
	this, _ := os.Hostname()
	return name == this
}

func runsTable(p *page, runs []ledger.Run) {
	elsewhere := slices.ContainsFunc(runs, func(r ledger.Run) bool { return r.Host != "" && !isThisHost(r.Host) })
	rows := make([]row, len(runs))
	for i, r := range runs {
		host, started, took := "", moment(r.Started), ""
		if elsewhere {
			host = r.Host
		}
		if day, clock, _ := strings.Cut(started, " "); strings.HasPrefix(slot(r.Slot), day) {
			started = clock
		}
		if d := r.Ended.Sub(r.Started); !r.Ended.IsZero() && d < time.Minute {
			took = d.Round(time.Millisecond).String()
		} else if !r.Ended.IsZero() {
			took = d.Round(time.Second).String()
		}
		result := cmp.Or(r.Outcome, string(r.State)) + bracketed(string(r.Decision))
		rows[i] = row{[]string{strconv.FormatInt(r.Token, 10), slot(r.Slot), started, took, result, host}, causes(r)}
	}
	p.table([]string{"RUN", "SLOT", "STARTED", "TOOK", "RESULT", "HOST"}, rows)
}

// causes says why a run ended badly.
func causes(r ledger.Run) (notes []string) {
	ending := ""
	if r.Signal != "" {
		ending = "signal: " + r.Signal
	} else if r.ExitCode != 0 {
		ending = fmt.Sprint("exit status ", r.ExitCode)
	}
	if !strings.Contains(r.Error, ending) {
		notes = append(notes, ending)
	}
	if r.Error != "" {
		notes = append(notes, r.Error)
	}
	if r.MayHaveFinished {
		notes = append(notes, "it reported no error, so it may have finished")
	}
	return notes
}

func output(p *page, r ledger.Run) {
	p.paragraph()
	p.wrap("", fmt.Sprintf("the last output of run %d:", r.Token))
	for line := range strings.Lines(r.Output) {
		p.wrap("    ", strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    "))
	}
}

// state gives a job's state in a word, and perhaps a few more.
func state(s ledger.Status) (word, detail string) {
	kind, detail := health.Limits{}.Judge(s)
	switch {
	case kind == health.Undecided || kind == health.Stuck:
	case s.Live != nil:
		return "running", ""
	case kind == health.Well:
		return "idle", ""
	}
	return string(kind), detail
}

func live(r *ledger.Run) string {
	return fmt.Sprintf("run %d on %s, pid %d, since %s", r.Token, cli.Text(r.Host), r.PID, moment(r.Started))
}

func bracketed(text string) string {
	if text == "" {
		return ""
	}
	return " (" + text + ")"
}

// moment gives a time in the local zone, or nothing for the zero time.
func moment(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

// slot is like moment, but as exact as --slot needs it, and no longer.
func slot(t time.Time) string {
	if t.Nanosecond() != 0 {
		return t.Local().Format(time.DateTime + ".999999")
	}
	return strings.TrimSuffix(moment(t), ":00")
}

func slots(times []time.Time) string {
	words := make([]string, len(times))
	for i, t := range times {
		words[i] = slot(t)
	}
	return strings.Join(words, ", ")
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
	return health.Age(s.Now.Sub(s.LastSuccess)) + " ago"
}
