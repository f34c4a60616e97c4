package ledger

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
)

// record is what the rules need to know of a job. Its JSON is a stored format, and
// all its times are whole microseconds.
type record struct {
	Gate     Gate   `json:"gate,omitempty"`
	Executor string `json:"executor,omitempty"` // kept through a freeze, so that Resume knows the gate from before

	Token  int64 `json:"token,omitempty"`  // the greatest given out
	Starts int64 `json:"starts,omitempty"` // grows by one with each run, to pace pruning
	Last   entry `json:"last,omitzero"`    // the run with the greatest token, or zero

	LatestSlot    time.Time `json:"latest_slot,omitzero"`    // no run has a later slot
	PrunedThrough time.Time `json:"pruned_through,omitzero"` // slots up to here are done, though their runs are gone

	// The schedule of the latest start that had one. The decisions Rezone and
	// Unschedule empty these.
	Schedule      string    `json:"schedule,omitempty"`
	Zone          string    `json:"zone,omitempty"`          // in which it was read, if it names none
	ScheduleSince time.Time `json:"schedule_since,omitzero"` // when the job first had it; zero if it has none now
	ScheduleSlot  time.Time `json:"schedule_slot,omitzero"`  // that of its last run, or else the one before its first

	LastSuccess time.Time `json:"last_success,omitzero"` // when the last good run ended
	Failures    int       `json:"failures,omitempty"`    // runs in a row that are stored as failed or unknown
	FailedSlot  time.Time `json:"failed_slot,omitzero"`  // the latest slot among those

	Undecided []openRun `json:"undecided,omitempty"` // oldest first; shared between copies, so never changed in place
	Ahead     ahead     `json:"ahead,omitzero"`

	foreign foreignFields
}

// entry is a Run as it is stored.
type entry struct {
	Run
	Nonce    int64         `json:"nonce,omitempty"`    // tells runs apart that got one token, as after a failover
	Expires  time.Time     `json:"expires,omitzero"`   // the end of its lease
	Schedule string        `json:"schedule,omitempty"` // its crontab expression
	Lease    time.Duration `json:"lease,omitempty"`
	Decided  time.Time     `json:"decided,omitzero"`

	Repeatable bool      `json:"repeatable,omitempty"` // the job had that option
	Forced     bool      `json:"forced,omitempty"`
	Noticed    time.Time `json:"noticed,omitzero"`   // when a start first found its lease expired
	Reported   int       `json:"reported,omitempty"` // set to its slot's number of runs once a start has logged that the slot has failed

	foreign foreignFields
}

func (e entry) is(other entry) bool { return e.Token == other.Token && e.Nonce == other.Nonce }

// foreignFields are the fields of a document that this release does not know, as
// `,"name":value` for each. They go back into the document when it is written, so
// that hosts of several releases can share a job.
type foreignFields string

func (r record) encode() json.RawMessage {
	if r.Last.foreign == "" {
		return r.foreign.addTo(r)
	}
	last := r.Last.encode()
	r.Last = entry{}
	return (r.foreign + `,"last":` + foreignFields(last)).addTo(r)
}

func (e entry) encode() json.RawMessage { return e.foreign.addTo(e) }

// addTo returns the JSON of a struct that has some field, with f added.
func (f foreignFields) addTo(known any) json.RawMessage {
	text := encode(known)
	return append(append(text[:len(text)-1], f...), '}')
}

// encode is for this package's own types, which always have a JSON form.
func encode(value any) json.RawMessage {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}

func decodeRecord(document json.RawMessage) (r record, err error) {
	if document == nil || decodeStrictly(document, &r) == nil {
		return r, nil
	}
	var parts struct{ Last json.RawMessage }
	if r.foreign, err = decodeLeniently(document, &r); err == nil && json.Unmarshal(document, &parts) == nil && parts.Last != nil {
		r.Last, err = decodeEntry(parts.Last)
	}
	return r, err
}

func decodeEntry(document json.RawMessage) (e entry, err error) {
	if decodeStrictly(document, &e) != nil {
		e.foreign, err = decodeLeniently(document, &e)
	}
	return e, err
}

// decodeStrictly is the quick way, for a document that has no foreign fields.
func decodeStrictly(document json.RawMessage, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

// decodeLeniently fills in a struct, and returns the fields that it does not have.
func decodeLeniently(document json.RawMessage, into any) (foreign foreignFields, err error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(document, into); err != nil {
		return "", err
	} else if err := json.Unmarshal(document, &fields); err != nil {
		return "", err
	}
	for _, known := range reflect.VisibleFields(reflect.TypeOf(into).Elem()) {
		name, _, _ := strings.Cut(known.Tag.Get("json"), ",")
		delete(fields, name)
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		foreign += foreignFields(fmt.Sprintf(",%s:%s", encode(name), encode(fields[name])))
	}
	return foreign, nil
}

// unreadable is the error for a job's document that cannot be decoded.
func (s *Store) unreadable(name string, cause error) error {
	return fmt.Errorf("cannot read the record in %s, which is left as it is: %w", s.backend.Locate(name), cause)
}

func (s *Store) decodeRuns(name string, documents []json.RawMessage) (runs []entry, err error) {
	runs = make([]entry, len(documents))
	for i, document := range documents {
		if runs[i], err = decodeEntry(document); err != nil {
			return nil, s.unreadable(name, err)
		}
	}
	return runs, nil
}
