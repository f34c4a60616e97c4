//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"time"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/testing/testkit"
)

const (
	threadCount = "threads"
	waiterKiB   = "KiB a waiter"
	corePercent = "% of a core, idle"
	drainUS     = "µs a waiter to drain"
)

func init() {
	// watchers waits for each of many files, and says when it gets one.
	roles["watchers"] = func(args []string) {
		for i := range testkit.Must(strconv.Atoi(args[1])) {
			go lockers[ours](live, beside(args[0])(i), func() { fmt.Println(time.Now().UnixNano()) })
		}
		testkit.Hear()
	}
	// crowd has goroutines wait for files, and reports what that costs.
	roles["crowd"] = func(args []string) {
		waiters, files := testkit.Must(strconv.Atoi(args[2])), testkit.Must(strconv.Atoi(args[3]))
		path := beside(args[1])
		release := holding(files, path, joblock.NoGuard())
		before := memory()
		var group sync.WaitGroup
		for i := range waiters {
			name := path(i % files)
			group.Go(func() { lockers[args[0]](live, name, func() {}) })
		}
		time.Sleep(1500 * time.Millisecond)
		used := memory() - before

		// Long enough for every waiter on many files to reach its slow poll.
		window := time.Second
		if files > 1 && args[0] == ours {
			window = 8 * time.Second
		}
		start, cpu := time.Now(), cpuTime()
		time.Sleep(window)
		idle := 100 * float64(cpuTime()-cpu) / float64(time.Since(start))
		threads := testkit.Threads()

		start = time.Now()
		release()
		group.Wait()
		fmt.Println(threads, used/1024/float64(waiters), idle, micros(time.Since(start))/float64(waiters))
	}
}

// oneRelease measures hand-offs of single files to another process, which has a
// goroutine waiting for each of them. Most of those have no thread.
func oneRelease(files int) func() figures {
	return func() figures {
		path := beside(newPath())
		locks := make([]*joblock.Lock, files)
		for i := range locks {
			locks[i] = testkit.Must(joblock.TryLock(path(i), joblock.NoGuard()))
			defer locks[i].Release()
		}
		waiters := start(testkit.Self("watchers", path(0), strconv.Itoa(files)))
		defer waiters.stop()
		time.Sleep(time.Second)
		order := rand.Perm(files)
		return sampled(100, func() time.Duration {
			nap(2 * time.Millisecond)
			released := time.Now()
			testkit.Check(locks[order[0]].Release())
			order = order[1:]
			var got int64
			waiters.scan(&got)
			return time.Unix(0, got).Sub(released)
		})
	}
}

// memory is the bytes in use for stacks and live objects.
func memory() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.StackInuse + stats.HeapInuse)
}

func crowd(name string, waiters, files int) func() figures {
	return func() figures {
		c := start(testkit.Self("crowd", name, newPath(), strconv.Itoa(waiters), strconv.Itoa(files)))
		defer c.stop()
		var threads, kib, idle, drain float64
		c.scan(&threads, &kib, &idle, &drain)
		return figures{threadCount: threads, waiterKiB: kib, corePercent: idle, drainUS: drain}
	}
}

func init() { groups = append(groups, crowdExperiments) }

func crowdExperiments() []experiment {
	const tenth = "a tenth as many"
	return []experiment{{
		name:     "12,000 waiters on one file",
		subjects: map[string]func() figures{ours: crowd(ours, 12_000, 1), tenth: crowd(ours, 1200, 1)},
		rows: []row{
			{threadCount, ours, "", atMost(16)},
			{waiterKiB, ours, "", atMost(8)},
			{drainUS, ours, tenth, atMost(1.5)},
		},
	}, {
		name:     "5,000 waiters on 5,000 files",
		subjects: map[string]func() figures{ours: crowd(ours, 5000, 5000), gofrs10: crowd(gofrs10, 5000, 5000)},
		rows:     []row{{corePercent, ours, "", atMost(3)}, {corePercent, ours, gofrs10, target{}}, {drainUS, ours, gofrs10, target{}}},
	}, {
		name:     "one release among 5,000 waiters on 5,000 files",
		subjects: map[string]func() figures{ours: oneRelease(5000)},
		rows:     []row{{medianUS, ours, "", atMost(2000)}, {p99US, ours, "", target{}}},
	}}
}
