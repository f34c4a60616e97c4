//go:build linux

package soak

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock/internal/testing/testkit"
)

var (
	seed = flag.Uint64("seed", 1, "the seed of every random choice")
	size = flag.Int("acquisitions", 10_000, "acquisitions of the default lock; there is a kill and a race for each 100, and a killed runner for each 200")
)

func TestMain(m *testing.M) {
	testkit.Play(testkit.Roles{"worker": worker, "racer": racer, "runner": runner})
	m.Run()
}

// eachSubject runs test with a lock file that a storm rages over.
func eachSubject(t *testing.T, test func(t *testing.T, name string, at site, acquisitions int)) {
	for _, name := range slices.Sorted(maps.Keys(subjects)) {
		t.Run(name, func(t *testing.T) {
			at := site(testkit.Dir(t))
			at.prepare()
			if !subjects[name].fileIsLock {
				ctx, calm := context.WithCancel(t.Context())
				struck := testkit.Go(func() strikes { return at.storm(ctx, rand.New(rand.NewPCG(*seed, 0))) })
				defer func() { calm(); t.Logf("removed or replaced: %+v", <-struck) }()
			}
			acquisitions := *size
			if name != "flock" {
				acquisitions = max(acquisitions/10, 5000)
			}
			test(t, name, at, acquisitions)
		})
	}
}

// A berth runs one process after another. Each is cleaned up when the next starts:
// by the end of a long test its ID would belong to someone else.
type berth struct {
	testing.TB
	cleanup func()
}

func newBerth(t *testing.T) *berth {
	b := &berth{TB: t, cleanup: func() {}}
	t.Cleanup(func() { b.cleanup() })
	return b
}

func (b *berth) Cleanup(f func()) { b.cleanup = f }

func (b *berth) start(role string, args ...string) *testkit.Process {
	b.cleanup()
	return testkit.Start(b, testkit.Self(role, args...))
}

func TestSoak(t *testing.T) {
	eachSubject(t, func(t *testing.T, name string, at site, acquisitions int) {
		w := openWitness(at.witness())
		random := rand.New(rand.NewPCG(*seed, 1))
		var (
			workers                            [processes]*testkit.Process
			berths                             [processes]*berth
			generations                        [processes]uint64
			generation                         uint64
			kills, killedInside, stops, checks int
		)
		spawn := func(seat int) {
			generation++
			generations[seat] = generation
			workers[seat] = berths[seat].start("worker", name, string(at), fmt.Sprint(seat, generation, *seed)).Expect("ready")
		}
		// victim picks a holder half of the time, if there is one.
		victim := func() int {
			for seat, hunting := 0, random.IntN(2) == 0; hunting && seat < processes; seat++ {
				if w.holds(seat, generations[seat]) {
					return seat
				}
			}
			return random.IntN(processes)
		}
		for seat := range workers {
			berths[seat] = newBerth(t)
			spawn(seat)
		}

		defer func() {
			if t.Failed() { // have the workers say what they are doing
				for _, p := range workers {
					_ = p.Process.Signal(syscall.SIGSEGV)
					p.Hangup() // for one that ignores signals
					p.Exit()
				}
			}
		}()

		overdue := func() bool { return w.acquisitions.Load() > int64(kills*100) }
		for kills < acquisitions/100 || w.acquisitions.Load() < int64(acquisitions) {
			testkit.Until(t, "the lock is taken again", overdue)
			if random.IntN(5) == 0 {
				stopped := workers[victim()].Process
				require.NoError(t, stopped.Signal(syscall.SIGSTOP))
				time.Sleep(time.Duration(random.IntN(5)) * time.Millisecond)
				require.NoError(t, stopped.Signal(syscall.SIGCONT))
				stops++
			}
			if random.IntN(10) == 0 { // a clean exit checks for leaks
				seat := random.IntN(processes)
				workers[seat].Finish()
				spawn(seat)
				checks++
			}
			seat := victim()
			w.seats[seat].doomed.Store(generations[seat])
			workers[seat].Kill()
			require.Equal(t, -1, workers[seat].Exit(), "the worker had failed by itself")
			if kills++; w.holds(seat, generations[seat]) {
				killedInside++
			}
			spawn(seat)
			if kills%5000 == 0 {
				t.Logf("so far %d acquisitions, %d overlaps, %d kills", w.acquisitions.Load(), w.overlaps.Load(), kills)
			}
		}
		for _, p := range workers {
			p.Finish()
		}

		t.Logf("%d acquisitions, %d overlaps; %d kills (%d inside the lock), %d stops, %d leak checks, %d times out of descriptors, %d given up as lost",
			w.acquisitions.Load(), w.overlaps.Load(), kills, killedInside, stops, checks+processes, w.starved.Load(), w.lost.Load())
		assert.Equal(t, subjects[name].flawed, w.overlaps.Load() > 0, "whether there were overlaps")
		if subjects[name].atMost {
			assert.Positive(t, w.full.Load(), "times that every place was in use")
		}
		requireNoTrace(t, subjects[name], at.lock())
	})
}

// requireNoTrace requires that the killed and the expired have left nothing
// behind: no lock, no claim of priority, and no place among the waiters.
func requireNoTrace(t *testing.T, s subject, path string) {
	if s.flawed {
		return
	}
	require.NoError(t, s.lock(t.Context(), attempt{path: path, shared: !s.fileIsLock}, func() {}))
	require.NoError(t, s.lock(t.Context(), attempt{path: path}, func() {
		second := attempt{path: path, wait: time.Millisecond, counted: true}
		assert.ErrorIs(t, s.lock(t.Context(), second, func() { t.Error("a second holder") }), context.DeadlineExceeded)
	}))
}

// When many try a free lock at once, one gets it, also right after a crash.
func TestRaceForAFreeLock(t *testing.T) {
	eachSubject(t, func(t *testing.T, name string, at site, acquisitions int) {
		if subjects[name].flawed {
			t.Skip("TestSoak shows its overlaps")
		}
		random := rand.New(rand.NewPCG(*seed, 2))
		var (
			racers [processes]*testkit.Process
			berths [processes]*berth
		)
		for i := range racers {
			berths[i] = newBerth(t)
			racers[i] = berths[i].start("racer", name, string(at))
		}
		rounds := acquisitions / 100
		for round := range rounds {
			for _, p := range racers {
				p.Expect("ready")
			}
			for _, p := range racers {
				p.Say("go")
			}
			var winners []int
			for i, p := range racers {
				if p.Line() == "won" {
					winners = append(winners, i)
				}
			}
			require.Len(t, winners, 1, "round %d", round)
			for i, p := range racers {
				if i == winners[0] && random.IntN(10) == 0 {
					racers[i] = berths[i].start("racer", name, string(at)) // which kills the winner
				} else {
					p.Say("let go")
				}
			}
		}
		t.Log(rounds, "rounds had one winner each")
	})
}
