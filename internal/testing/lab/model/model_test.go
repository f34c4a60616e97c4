//go:build linux

// Package model checks random sequences of API calls against a model of a lock.
package model

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/proc"
	"github.com/joblock/joblock/internal/testing/testkit"
)

func TestMain(m *testing.M) {
	testkit.Check(errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true"))) // the command line comes later
	m.Run()
}

// A claim is one locked file as the model sees it.
type claim struct {
	name          string // what it guards; empty for a lock on an open file
	files         []int  // the files that it has locked
	shared, fcntl bool
}

// A holder has a claim on the lock's file, and under AtMost a second on a place.
type holder struct {
	lock   *joblock.Lock
	claims []*claim
}

// machine is the model. Files are numbers, in the order in which they appear.
type machine struct {
	dir      string
	fileAt   map[string]int
	lastFile int
	holders  []*holder
	released []*joblock.Lock
	handles  map[handleKey]*joblock.Handle
}

// options are those of one call.
type options struct {
	shared, fcntl, priority bool
	atMost, maxWaiters      int // -1 leaves the option out
}

type handleKey struct {
	name string
	options
}

func (o options) list() []joblock.Option {
	list := []joblock.Option{joblock.Timeout(100 * time.Microsecond), joblock.CreateDir()}
	add := func(given bool, option joblock.Option) {
		if given {
			list = append(list, option)
		}
	}
	add(o.shared, joblock.Shared())
	add(o.fcntl, joblock.Fcntl())
	add(o.priority, joblock.Priority())
	add(o.atMost > 0, joblock.AtMost(o.atMost))
	add(o.maxWaiters >= 0, joblock.MaxWaiters(o.maxWaiters))
	return list
}

var names = rapid.SampledFrom([]string{"a.lock", "б lock"})

func (m *machine) path(name string) string { return filepath.Join(m.dir, name) }

// file returns the file at name, which the call being modelled creates if need be.
func (m *machine) file(name string) int {
	if m.fileAt[name] == 0 {
		m.lastFile++
		m.fileAt[name] = m.lastFile
	}
	return m.fileAt[name]
}

// blocked reports whether another holder stands in c's way on file, and whether
// one does so only by its mark.
func (m *machine) blocked(c *claim, file int) (onFile, byMark bool) {
	for _, h := range m.holders {
		for _, other := range h.claims {
			if other != c && other.fcntl == c.fcntl && (!other.shared || !c.shared) {
				onFile = onFile || slices.Contains(other.files, file)
				byMark = byMark || (c.name != "" && other.name == c.name)
			}
		}
	}
	return onFile, byMark && !onFile
}

// freePlace returns a claim on the first free place, or nil and whether a mark
// keeps one of them.
func (m *machine) freePlace(name string, o options) (place *claim, removed bool) {
	for n := 1; n <= o.atMost; n++ {
		c := &claim{name: fmt.Sprint(name, ".place-", n), fcntl: o.fcntl}
		c.files = []int{m.file(c.name)}
		onFile, byMark := m.blocked(c, c.files[0])
		if !onFile && !byMark {
			return c, false
		}
		removed = removed || byMark
	}
	return nil, removed
}

func (m *machine) Acquire(t *rapid.T) {
	name, form := names.Draw(t, "name"), rapid.SampledFrom([]string{"path", "path", "handle", "file"}).Draw(t, "form")
	o := options{shared: rapid.Bool().Draw(t, "shared"), fcntl: rapid.Bool().Draw(t, "fcntl"), atMost: -1, maxWaiters: -1}
	if form != "file" {
		o.maxWaiters = rapid.IntRange(-1, 1).Draw(t, "max waiters")
		if !o.shared {
			o.atMost = rapid.IntRange(-1, 3).Draw(t, "at most")
			o.priority = o.atMost < 0 && rapid.Bool().Draw(t, "priority")
		}
	}
	waits := rapid.Bool().Draw(t, "waits")
	h := &holder{}
	var err error
	if waits {
		h.lock, err = m.lockContext(t.Context(), form, name, o)
	} else {
		h.lock, err = m.tryLock(form, name, o)
	}

	c := &claim{name: name, files: []int{m.file(name)}, shared: o.shared || o.atMost > 0, fcntl: o.fcntl}
	if form == "file" {
		c.name = ""
	}
	onFile, removed := m.blocked(c, c.files[0])
	free := !onFile && !removed
	if h.claims = []*claim{c}; free && o.atMost > 0 {
		var place *claim
		place, removed = m.freePlace(name, o)
		h.claims, free = append(h.claims, place), place != nil
	}
	if free {
		require.NoError(t, err)
		m.holders = append(m.holders, h)
		return
	}

	var busy *joblock.BusyError
	require.ErrorAs(t, err, &busy)
	turnedAway := waits && o.maxWaiters == 0
	require.Equal(t, removed && !turnedAway, busy.Removed)
	require.Equal(t, waits && !turnedAway, errors.Is(err, context.DeadlineExceeded), "every earlier waiter has left")
	if waits && o.maxWaiters == 1 {
		m.file(name + ".waiter-1")
	}
}

func (m *machine) handle(name string, o options) *joblock.Handle {
	key := handleKey{name, o}
	if m.handles[key] == nil {
		m.handles[key] = testkit.Must(joblock.Open(m.path(name), o.list()...))
	}
	return m.handles[key]
}

func (m *machine) open(name string) *os.File {
	testkit.Check(os.MkdirAll(m.dir, 0o755))
	return testkit.Must(os.OpenFile(m.path(name), os.O_CREATE, 0o644))
}

func (m *machine) tryLock(form, name string, o options) (*joblock.Lock, error) {
	switch form {
	case "handle":
		return m.handle(name, o).TryLock()
	case "file":
		f := m.open(name)
		defer f.Close()
		return joblock.TryLockFile(f, o.list()...)
	}
	return joblock.TryLock(m.path(name), o.list()...)
}

func (m *machine) lockContext(ctx context.Context, form, name string, o options) (*joblock.Lock, error) {
	switch form {
	case "handle":
		return m.handle(name, o).LockContext(ctx)
	case "file":
		f := m.open(name)
		defer f.Close()
		return joblock.LockFileContext(ctx, f, o.list()...)
	}
	return joblock.LockContext(ctx, m.path(name), o.list()...)
}

func (m *machine) pick(t *rapid.T) *holder {
	if len(m.holders) == 0 {
		t.Skip("nothing is held")
	}
	return m.holders[rapid.IntRange(0, len(m.holders)-1).Draw(t, "holder")]
}

func (m *machine) Release(t *rapid.T) {
	h := m.pick(t)
	m.holders = slices.DeleteFunc(m.holders, func(other *holder) bool { return other == h })
	m.released = append(m.released, h.lock)
	for _, lock := range m.released { // again, for all but the last
		require.NoError(t, lock.Release())
	}
}

func (m *machine) Refresh(t *rapid.T) {
	h := m.pick(t)
	for _, c := range h.claims {
		if onFile, _ := m.blocked(c, m.fileAt[c.name]); onFile && c.name != "" {
			t.Skip("a loss takes a quarter of a second, and has its own tests")
		}
		if len(c.files) > 4 {
			t.Skip("the oldest file would be let go")
		}
	}
	for _, c := range h.claims {
		if c.name != "" && !slices.Contains(c.files, m.file(c.name)) {
			c.files = append(c.files, m.file(c.name))
		}
	}
	require.NoError(t, h.lock.Refresh())
}

func (m *machine) Disturb(t *rapid.T) {
	from, to := names.Draw(t, "from"), names.Draw(t, "to")
	if m.fileAt[from] == 0 {
		t.Skip("no file")
	}
	if from == to {
		require.NoError(t, os.Remove(m.path(from)))
	} else {
		require.NoError(t, os.Rename(m.path(from), m.path(to)))
		m.fileAt[to] = m.fileAt[from]
	}
	delete(m.fileAt, from)
}

func (m *machine) RemovePlace(t *rapid.T) {
	place := fmt.Sprint(names.Draw(t, "name"), ".place-", rapid.IntRange(1, 2).Draw(t, "place"))
	if m.fileAt[place] == 0 {
		t.Skip("no file")
	}
	require.NoError(t, os.Remove(m.path(place)))
	delete(m.fileAt, place)
}

func (m *machine) RemoveDirectory(t *rapid.T) {
	require.NoError(t, os.RemoveAll(m.dir))
	clear(m.fileAt)
}

func (m *machine) Inspect(t *rapid.T) {
	if !proc.SeesAllProcesses() || rapid.IntRange(0, 3).Draw(t, "rarely") != 3 {
		t.Skip("slow")
	}
	name := names.Draw(t, "name")
	held, exclusive := false, false
	for _, h := range m.holders {
		if c := h.claims[0]; c.name == name || slices.Contains(c.files, m.fileAt[name]) {
			held, exclusive = true, exclusive || !c.shared
		}
	}
	status, err := joblock.Inspect(m.path(name))
	require.NoError(t, err)
	require.Equal(t, []bool{held, held && !exclusive, held}, []bool{status.Held, status.Shared, len(status.Holders) > 0})
}

// Check holds after every step: a file exists if and only if the model has it,
// and stays empty.
func (m *machine) Check(t *rapid.T) {
	entries, _ := os.ReadDir(m.dir) // none if it was removed
	require.Len(t, entries, len(m.fileAt))
	for _, entry := range entries {
		require.Zero(t, testkit.Must(entry.Info()).Size())
	}
}

func TestAPIFollowsTheModel(t *testing.T) {
	time.Sleep(time.Nanosecond) // has the runtime open its own descriptors
	defer testkit.NoLeaks(t)()
	rapid.Check(t, func(rt *rapid.T) {
		m := &machine{dir: testkit.Dir(t), fileAt: map[string]int{}, handles: map[handleKey]*joblock.Handle{}}
		defer func() {
			for _, h := range m.holders {
				require.NoError(rt, h.lock.Release())
			}
			for _, h := range m.handles {
				require.NoError(rt, h.Close())
			}
		}()
		rt.Repeat(rapid.StateMachineActions(m))
	})
}
