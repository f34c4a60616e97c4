//go:build linux

package main

import (
	"fmt"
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

		start, cpu := time.Now(), cpuTime()
		time.Sleep(time.Second)
		idle := 100 * float64(cpuTime()-cpu) / float64(time.Since(start))
		threads := testkit.Threads()

		start = time.Now()
		release()
		group.Wait()
		fmt.Println(threads, used/1024/float64(waiters), idle, micros(time.Since(start))/float64(waiters))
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
		rows:     []row{{corePercent, ours, "", atMost(15)}, {corePercent, ours, gofrs10, target{}}, {drainUS, ours, gofrs10, target{}}},
	}}
}
