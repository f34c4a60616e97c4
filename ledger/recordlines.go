package ledger

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// line is one line of a record file. A run is as the last line that has it says.
type line struct {
	Record *Record `json:"job,omitempty"`  // in every line that a change adds
	Runs   []Entry `json:"runs,omitempty"` // other than Record.Last
	Step   *Step   `json:"step,omitempty"`
}

func lineOf(c Change) line {
	return line{Record: &c.Record, Runs: slices.DeleteFunc(slices.Clone(c.Runs), c.Record.Last.is), Step: c.Step}
}

func (r *recordFile) decode(text []byte) (l line, err error) {
	if err := json.Unmarshal(text[checksumDigits+1:], &l); err != nil {
		return l, r.damaged(err.Error())
	}
	return l, nil
}

// last returns the job's record.
func (r *recordFile) last() (Record, error) {
	if r.latest == nil {
		l, err := r.decode(lastLine(r.tail))
		if err != nil {
			return Record{}, err
		} else if l.Record == nil {
			return Record{}, r.damaged("its end is missing")
		}
		r.latest = l.Record
	}
	return *r.latest, nil
}

// backward calls more with each line from the last to the first, until that
// returns false. It reads beyond the tail only if it has to.
func (r *recordFile) backward(more func(line) bool) (err error) {
	unread := r.end - int64(len(r.tail))
	for lines := r.tail; len(lines) > 0; {
		text := lastLine(lines)
		l, err := r.decode(text)
		if err != nil || !more(l) {
			return err
		}
		if lines = lines[:len(lines)-len(text)]; len(lines) == 0 && unread > r.body {
			if lines, err = r.read(r.body, unread); err != nil {
				return err
			} else if err := r.check(lines); err != nil {
				return err
			}
			unread = r.body
		}
	}
	return nil
}

// past gathers a job's runs and steps from lines that are given newest first.
type past struct {
	runs  map[int64]Entry
	steps []Step
}

func newPast() *past { return &past{runs: map[int64]Entry{}} }

func (p *past) add(l line) {
	if l.Record != nil && l.Record.Last.Token != 0 {
		l.Runs = append(l.Runs, l.Record.Last)
	}
	for _, run := range l.Runs {
		if _, newer := p.runs[run.Token]; !newer {
			p.runs[run.Token] = run
		}
	}
	if l.Step != nil {
		p.steps = append(p.steps, *l.Step)
	}
}

func (p *past) newestRuns(limit int) []Entry {
	runs := make([]Entry, 0, min(len(p.runs), limit))
	for _, token := range slices.Backward(slices.Sorted(maps.Keys(p.runs))) {
		if len(runs) < limit {
			runs = append(runs, p.runs[token])
		}
	}
	return runs
}

func (r *recordFile) runs(limit int) ([]Entry, error) {
	if r == nil || limit >= keptRuns {
		all, err := r.everything()
		if err != nil {
			return nil, err
		}
		return all.newestRuns(limit), nil
	}
	// Runs were each the job's last in the order of their tokens, so counting those
	// leaves none out. A later decision on an old run does not count.
	p, passed, token := newPast(), 0, int64(0)
	err := r.backward(func(l line) bool {
		p.add(l)
		if l.Record == nil {
			passed += len(l.Runs)
		} else if l.Record.Last.Token != token {
			passed, token = passed+1, l.Record.Last.Token
		}
		return passed < limit
	})
	return p.newestRuns(limit), err
}

// everything returns all of the file's runs and steps, which the caller must not change.
func (r *recordFile) everything() (*past, error) {
	p := newPast()
	if r == nil {
		return p, nil
	}
	if r.whole == nil {
		if err := r.backward(func(l line) bool { p.add(l); return true }); err != nil {
			return nil, err
		}
		r.whole = p
	}
	return r.whole, nil
}

// compacted returns a whole file with the change made, and its revision. Each
// step and run that is kept has a line there, and the last line has the Record.
func (r *recordFile) compacted(c Change) (text []byte, revision string, err error) {
	stored, err := r.everything()
	if err != nil {
		return nil, "", err
	}
	p := newPast()
	p.add(lineOf(c))
	p.add(line{Runs: stored.newestRuns(allRuns)})
	p.steps = append(p.steps, stored.steps...)
	for _, token := range c.Drop {
		delete(p.runs, token)
	}
	delete(p.runs, c.Record.Last.Token)

	var lines []line
	for _, step := range slices.Backward(p.steps[:min(len(p.steps), StepsKept)]) {
		lines = append(lines, line{Step: &step})
	}
	for _, run := range slices.Backward(p.newestRuns(allRuns)) {
		lines = append(lines, line{Runs: []Entry{run}})
	}
	var body, last []byte
	for _, l := range append(lines, line{Record: &c.Record}) {
		if last, err = encodeLine(l); err != nil {
			return nil, "", err
		}
		body = append(body, last...)
	}

	name, err := json.Marshal(c.Job)
	if err != nil {
		return nil, "", err
	}
	end := flushedAt + flushedDigits + len(" \n") + len(name) + len(body)
	header := fmt.Appendf(nil, "%s%s %0*d %s\n", recordMagic, recordVersion, flushedDigits, end, name)
	return fill(bytes.Join([][]byte{header, body}, nil), 0, roomAfter(c, last)), revisionAt(last, int64(end)), nil
}
