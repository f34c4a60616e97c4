package dirstore

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/joblock/joblock/ledger/driver"
)

// line is one line of a record file. If several lines have the same run, the last counts.
//
// The format knows two fields of the documents: a run's key is its "token", and the
// record has the latest run as "last", so that a line need not have that twice.
type line struct {
	Record json.RawMessage   `json:"job"`  // in every line that a change adds
	Runs   []json.RawMessage `json:"runs"` // other than the record's last
	Drop   []int64           `json:"drop"` // runs of earlier lines that no longer count
	Step   json.RawMessage   `json:"step"`
}

func lineOf(c driver.Change) line {
	l := line{Record: c.Record, Drop: c.Drop, Step: c.Step}
	for _, run := range c.Runs {
		if !bytes.Contains(c.Record, slices.Concat([]byte(`"last":`), run.Document)) {
			l.Runs = append(l.Runs, run.Document)
		}
	}
	return l
}

// encode returns the checksum of l's JSON, a space, the JSON and a newline. Unlike
// json.Marshal it does not read the documents, which have no white space.
func (l line) encode() []byte {
	var fields [][]byte
	add := func(format string, value any) { fields = append(fields, fmt.Appendf(nil, format, value)) }
	if l.Record != nil {
		add(`"job":%s`, []byte(l.Record))
	}
	if len(l.Runs) > 0 {
		runs := make([][]byte, len(l.Runs))
		for i, run := range l.Runs {
			runs[i] = run
		}
		add(`"runs":[%s]`, bytes.Join(runs, []byte(",")))
	}
	if len(l.Drop) > 0 {
		keys, _ := json.Marshal(l.Drop)
		add(`"drop":%s`, keys)
	}
	if l.Step != nil {
		add(`"step":%s`, []byte(l.Step))
	}
	text := fmt.Appendf(nil, "{%s}", bytes.Join(fields, []byte(",")))
	return fmt.Appendf(nil, "%08x %s\n", crc32.ChecksumIEEE(text), text)
}

func (r *recordFile) decode(text []byte, into any) error {
	if err := json.Unmarshal(text, into); err != nil {
		return r.damaged(err.Error())
	}
	return nil
}

// snapshot returns the job's record. r may be nil, for a job that has none.
func (r *recordFile) snapshot() (driver.Snapshot, error) {
	if r == nil {
		return driver.Snapshot{Now: time.Now()}, nil
	}
	if r.latest == nil {
		var l line
		if err := r.decode(lastLine(r.tail)[checksumDigits:], &l); err != nil {
			return driver.Snapshot{}, err
		} else if l.Record == nil {
			return driver.Snapshot{}, r.damaged("its end is missing")
		}
		r.latest = l.Record
	}
	return driver.Snapshot{Record: r.latest, Revision: r.revision(), Now: time.Now()}, nil
}

// keyedRun is a run's document, from which only the key has been read.
type keyedRun driver.Run

func (k *keyedRun) UnmarshalJSON(document []byte) error {
	k.Document = slices.Clone(document)
	if _, err := fmt.Sscanf(string(document[:min(len(document), 32)]), `{"token":%d`, &k.Key); err == nil {
		return nil
	}
	var fields struct{ Token int64 }
	err := json.Unmarshal(document, &fields)
	k.Key = fields.Token
	return err
}

// pastLine is what a line says of the job's past.
type pastLine struct {
	Job  *struct{ Last *keyedRun }
	Runs []keyedRun
	Drop []int64
	Step json.RawMessage
}

// backward calls more with each line from the last to the first, until that returns
// false. Beyond the tail it reads ever longer pieces, so that a status costs the same
// however long the file is.
func (r *recordFile) backward(more func(pastLine) bool) (err error) {
	lines, unread := r.tail, r.end
	for length := int64(4 * firstTail); ; length *= 4 {
		for unread -= int64(len(lines)); len(lines) > 0; {
			var l pastLine
			text := lastLine(lines)
			if err := r.decode(text[checksumDigits:], &l); err != nil || !more(l) {
				return err
			}
			lines = lines[:len(lines)-len(text)]
		}
		if unread <= r.body {
			return nil
		} else if lines, err = r.readBack(unread, length); err != nil {
			return err
		} else if err := r.check(lines); err != nil {
			return err
		}
	}
}

// past gathers a job's runs and steps from lines that are given newest first.
type past struct {
	runs  map[int64]json.RawMessage // nil for one that was dropped
	steps []json.RawMessage
}

func newPast() *past { return &past{runs: map[int64]json.RawMessage{}} }

func (p *past) addRun(key int64, document json.RawMessage) {
	if _, newer := p.runs[key]; !newer {
		p.runs[key] = document
	}
}

func (p *past) add(l pastLine) {
	for _, key := range l.Drop {
		p.addRun(key, nil)
	}
	for _, run := range l.Runs {
		p.addRun(run.Key, run.Document)
	}
	if l.Job != nil && l.Job.Last != nil {
		p.addRun(l.Job.Last.Key, l.Job.Last.Document)
	}
	if l.Step != nil {
		p.steps = append(p.steps, l.Step)
	}
}

func (p *past) newestRuns(limit int) (runs []json.RawMessage) {
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(p.runs))) {
		if run := p.runs[key]; run != nil && len(runs) < limit {
			runs = append(runs, run)
		}
	}
	return runs
}

func (r *recordFile) runs(limit int) ([]json.RawMessage, error) {
	const many = 1000
	if r == nil || limit >= many {
		all, err := r.everything()
		if err != nil {
			return nil, err
		}
		return all.newestRuns(limit), nil
	}
	// Each run was once the job's last, and they were so in the order of their keys. So
	// reading back until limit different runs have been passed in that role finds the
	// newest limit. A line that only changes an old run, as a decision does, is not counted.
	p, passed, key := newPast(), 0, int64(math.MaxInt64)
	pass := func(run keyedRun) {
		if run.Key < key && p.runs[run.Key] != nil {
			passed, key = passed+1, run.Key
		}
	}
	err := r.backward(func(l pastLine) bool {
		if p.add(l); l.Job == nil && len(l.Runs) == 1 {
			pass(l.Runs[0])
		} else if l.Job != nil && l.Job.Last != nil {
			pass(*l.Job.Last)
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
		if err := r.backward(func(l pastLine) bool { p.add(l); return true }); err != nil {
			return nil, err
		}
		r.whole = p
	}
	return r.whole, nil
}

// compacted returns a whole file with the change made, and its revision. Each
// step and run that is kept has a line there, and the last line has the record.
func (r *recordFile) compacted(c driver.Change) (text []byte, revision string, err error) {
	stored, err := r.everything()
	if err != nil {
		return nil, "", err
	}
	p := &past{runs: maps.Clone(stored.runs), steps: stored.steps}
	for _, run := range c.Runs {
		p.runs[run.Key] = run.Document
	}
	for _, key := range c.Drop {
		delete(p.runs, key)
	}
	if c.Step != nil {
		p.steps = slices.Concat([]json.RawMessage{c.Step}, p.steps)
	}

	var body []byte
	for _, step := range slices.Backward(p.steps[:min(len(p.steps), driver.StepsKept)]) {
		body = append(body, line{Step: step}.encode()...)
	}
	for i, run := range slices.Backward(p.newestRuns(math.MaxInt)) {
		if i > 0 || !bytes.Contains(c.Record, slices.Concat([]byte(`"last":`), run)) {
			body = append(body, line{Runs: []json.RawMessage{run}}.encode()...)
		}
	}
	last := line{Record: c.Record}.encode()

	name, err := json.Marshal(c.Job)
	if err != nil {
		return nil, "", err
	}
	end := flushedAt + flushedDigits + len(" \n") + len(name) + len(body) + len(last)
	header := fmt.Appendf(nil, "%s%s %0*d %s\n", recordMagic, recordVersion, flushedDigits, end, name)
	return fill(slices.Concat(header, body, last), 0, roomAfter(c, last)), revisionAt(last, int64(end)), nil
}
