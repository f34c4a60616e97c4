//go:build linux

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/testing/testkit"
)

func init() {
	groups = append(groups, countingExperiments)
	for _, n := range placeCounts {
		lockers[atMostName(n)] = withJoblock(joblock.AtMost(n))
		lockers[anyGofrsName(n)] = withAnyGofrs(n)
	}
}

var placeCounts = []int{4, 64}

func atMostName(n int) string   { return fmt.Sprintf("AtMost(%d)", n) }
func anyGofrsName(n int) string { return fmt.Sprint(n, " gofrs/flock locks, 1 ms") }

// withAnyGofrs is what a user writes by hand: it tries n locks every millisecond.
func withAnyGofrs(n int) locker {
	return func(_ context.Context, path string, inside func()) {
		for ; ; time.Sleep(time.Millisecond) {
			for i := range n {
				if lock := flock.New(path + strconv.Itoa(i)); testkit.Must(lock.TryLock()) {
					inside()
					testkit.Check(lock.Unlock())
					return
				}
			}
		}
	}
}

// placeHandOffs measures hand-offs of one random place while all others are held.
func placeHandOffs(name string, n int) func() figures {
	return func() figures {
		path := newPath()
		var holders sync.WaitGroup
		defer holders.Wait()
		leave := make([]context.CancelFunc, n)
		for i := range leave {
			var stay context.Context
			stay, leave[i] = context.WithCancel(live)
			defer leave[i]()
			in := make(chan struct{})
			holders.Go(func() { lockers[name](live, path, func() { close(in); <-stay.Done() }) })
			<-in
		}
		leave[rand.N(n)]()
		return handOff(name, path, 100, 3*time.Millisecond, 2*time.Millisecond)
	}
}

const (
	readerHolds = "waits in readers' holds"
	readerHold  = 20 * time.Millisecond
)

// writerAmongReaders measures the longest of a writer's waits while four readers
// keep overlapping. A writer that waits for 25 holds gives up.
func writerAmongReaders(opts ...joblock.Option) func() figures {
	return func() figures {
		path := newPath()
		reading, stop := context.WithCancel(live)
		var readers sync.WaitGroup
		defer readers.Wait()
		defer stop()
		for i := range 4 {
			readers.Go(func() {
				for time.Sleep(readerHold * time.Duration(i) / 4); reading.Err() == nil; {
					withJoblock(joblock.Shared())(live, path, func() { time.Sleep(readerHold) })
				}
			})
		}
		var longest time.Duration
		for turn := 0; turn < 8 && longest < 25*readerHold; turn++ {
			time.Sleep(readerHold + rand.N(readerHold))
			start := time.Now()
			lock, _ := joblock.LockContext(live, path, append(opts, joblock.Timeout(25*readerHold))...)
			longest = max(longest, time.Since(start))
			testkit.Check(lock.Release())
		}
		return figures{readerHolds: float64(longest) / float64(readerHold)}
	}
}

func countingExperiments() (experiments []experiment) {
	for _, n := range placeCounts {
		subject, peer := atMostName(n), anyGofrsName(n)
		experiments = append(experiments, experiment{
			name:     fmt.Sprint("hand-off of one of ", n, " places"),
			subjects: map[string]func() figures{subject: placeHandOffs(subject, n), peer: placeHandOffs(peer, n)},
			rows:     []row{{medianUS, subject, peer, timesBetter(3)}},
		})
	}
	const priority, plain = "Priority", "no Priority, giving up at 25"
	return append(experiments, experiment{
		name:     "a writer among overlapping readers",
		subjects: map[string]func() figures{priority: writerAmongReaders(joblock.Priority()), plain: writerAmongReaders()},
		rows:     []row{{readerHolds, priority, "", atMost(1.1)}, {readerHolds, plain, "", target{}}},
	})
}
