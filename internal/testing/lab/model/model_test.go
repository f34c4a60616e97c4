//go:build linux

// Package model checks random sequences of API calls against a model of a lock.
package model

import (
	"context"
	"errors"
	"flag"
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

// holder is a lock as the model sees it.
type holder struct {
	lock          *joblock.Lock
	name          string // what it guards; empty for a lock on an open file
	files         []int  // the files that it has locked
	shared, fcntl bool
}

// machine is the model. Files are numbers, in the order in which they appear.
type machine struct {
	dir      string
	fileAt   map[string]int
	lastFile int
	holders  []*holder
	released []*joblock.Lock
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

// blocked reports whether another holder stands in h's way on file, and whether
// one does so only by its mark.
func (m *machine) blocked(h *holder, file int) (onFile, byMark bool) {
	for _, other := range m.holders {
		if other != h && other.fcntl == h.fcntl && (!other.shared || !h.shared) {
			onFile = onFile || slices.Contains(other.files, file)
			byMark = byMark || (h.name != "" && other.name == h.name)
		}
	}
	return onFile, byMark && !onFile
}

func (m *machine) Acquire(t *rapid.T) {
	name := names.Draw(t, "name")
	h := &holder{name: name, files: []int{m.file(name)}, shared: rapid.Bool().Draw(t, "shared"), fcntl: rapid.Bool().Draw(t, "fcntl")}
	opts := []joblock.Option{joblock.Timeout(100 * time.Microsecond)}
	if h.shared {
		opts = append(opts, joblock.Shared())
	}
	if h.fcntl {
		opts = append(opts, joblock.Fcntl())
	}

	var err error
	waits := rapid.Bool().Draw(t, "waits")
	switch {
	case rapid.IntRange(0, 3).Draw(t, "form") == 3:
		f := testkit.Must(os.OpenFile(m.path(name), os.O_CREATE, 0o644))
		defer f.Close()
		if h.name = ""; waits {
			h.lock, err = joblock.LockFileContext(t.Context(), f, opts...)
		} else {
			h.lock, err = joblock.TryLockFile(f, opts...)
		}
	case waits:
		h.lock, err = joblock.LockContext(t.Context(), m.path(name), opts...)
	default:
		h.lock, err = joblock.TryLock(m.path(name), opts...)
	}

	onFile, byMark := m.blocked(h, h.files[0])
	if !onFile && !byMark {
		require.NoError(t, err)
		m.holders = append(m.holders, h)
		return
	}
	var busy *joblock.BusyError
	require.ErrorAs(t, err, &busy)
	require.Equal(t, byMark, busy.Removed)
	require.Equal(t, waits, errors.Is(err, context.DeadlineExceeded))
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
	if h.name != "" {
		if onFile, _ := m.blocked(h, m.fileAt[h.name]); onFile {
			t.Skip("a loss takes a quarter of a second, and has its own tests")
		}
		h.files = append(h.files, m.file(h.name))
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

func (m *machine) Inspect(t *rapid.T) {
	if !proc.SeesAllProcesses() || rapid.IntRange(0, 3).Draw(t, "rarely") != 3 {
		t.Skip("slow")
	}
	name := names.Draw(t, "name")
	held, exclusive := false, false
	for _, h := range m.holders {
		if h.name == name || slices.Contains(h.files, m.fileAt[name]) {
			held, exclusive = true, exclusive || !h.shared
		}
	}
	status, err := joblock.Inspect(m.path(name))
	require.NoError(t, err)
	require.Equal(t, []bool{held, held && !exclusive, held}, []bool{status.Held, status.Shared, len(status.Holders) > 0})
}

// Check holds after every step: a file exists if and only if the model has it,
// and stays empty.
func (m *machine) Check(t *rapid.T) {
	entries := testkit.Must(os.ReadDir(m.dir))
	require.Len(t, entries, len(m.fileAt))
	for _, entry := range entries {
		require.Zero(t, testkit.Must(entry.Info()).Size())
	}
}

func TestAPIFollowsTheModel(t *testing.T) {
	time.Sleep(time.Nanosecond) // has the runtime open its own descriptors
	defer testkit.NoLeaks(t)()
	rapid.Check(t, func(rt *rapid.T) {
		m := &machine{dir: testkit.Dir(t), fileAt: map[string]int{}}
		defer func() {
			for _, h := range m.holders {
				require.NoError(rt, h.lock.Release())
			}
		}()
		rt.Repeat(rapid.StateMachineActions(m))
	})
}
