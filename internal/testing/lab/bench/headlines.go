//go:build linux

package main

import (
	"fmt"
	"log"
	"slices"
	"strings"
)

// A headline is a row that helps a user choose, under a name that needs no context.
type headline struct {
	label, peerLabel                  string
	experiment, metric, subject, peer string
}

// headlines are the rows of docs/performance.md and of its chart.
var headlines = []headline{
	{"hand-off", "gofrs/flock, polling at 1 ms", "hand-off", medianUS, ours, gofrs1},
	{"hand-off", "the bare system call", "hand-off", medianUS, ours, bare},
	{"CPU for a second of waiting", "gofrs/flock, polling at 10 ms", "CPU while waiting", idleCPU, ours, gofrs10},
	{"busy TryLock", gofrs, "busy try", perCall, ours, gofrs},
	{"free lock: TryLock and Release", gofrs, "free lock", perCall, ours, gofrs},
	{"free lock with NoGuard", gofrs, "free lock", perCall, noGuard, gofrs},
	{"free lock through a Handle", gofrs, "free lock", perCall, handle, gofrs},
	{"free lock beside 1,000 held ones", gofrs, "1000 other locks held in the directory", perCall, ours, gofrs},
	{"hand-off under AtMost(4)", "trying 4 gofrs/flock locks every 1 ms", "hand-off of one of 4 places", medianUS, atMostName(4), anyGofrsName(4)},
	{"one release among 5,000 waiters on 5,000 files", "", "one release among 5,000 waiters on 5,000 files", medianUS, ours, ""},
	{"job.Run, over the bare lock", "", "empty job", addedUS, jobRun, ""},
	{"a skip that names its holder", "lslocks", "who holds it, 1000 processes", perCall, "skip", "lslocks"},
	{"joblock flock FILE true", flockCmd, "wrapping true(1), 0 other processes", perCall, "joblock flock", flockCmd},
	{"from a runner's death to the next run", "", "from a runner's death to the next run, 100 other processes", medianUS, "joblock flock", ""},
	{"dotlock.File hand-off", "", "dotlock hand-off", medianUS, lockFile, ""},
	{"free dotlock.File", "lockfile(1) and rm(1)", "free dotlock on disk, 1000 files", perCall, lockFile, "lockfile(1), rm(1)"},
	{"empty run under ledger.Dir", "two bare fsyncs", "empty run with a record", perCall, "ledger.Dir", "two bare fsyncs"},
	{"joblock list, 1,000 jobs", "100 jobs", "joblock list with full histories", perCall, "1,000 jobs", "100 jobs"},
	{"pglock hand-off", "a lease row polled every 500 ms", "hand-off between hosts", medianUS, pg, polled},
	{"pglock hand-off", twoCommits, "hand-off between hosts", medianUS, pg, twoCommits},
	{"pglock hand-off through PgBouncer", "", "hand-off between hosts", medianUS, pgPooled, ""},
	{"redislock hand-off", redsyncPeer, "Redis", medianUS, "redislock hand-off", "redsync hand-off"},
	{"empty run under redislock", "redsync's lock and unlock", "Redis", perCall, "redislock run", "redsync lock and unlock"},
}

// headlineResults returns the headlines that were measured, with their labels as
// subject and peer.
func headlineResults(results []result) (chosen []result) {
	for _, h := range headlines {
		i := slices.IndexFunc(results, func(r result) bool {
			return r.experiment == h.experiment && r.metric == h.metric && r.subject == h.subject && r.peer == h.peer
		})
		if i < 0 {
			if *only == "" {
				log.Print("no row for the headline ", h.label)
			}
			continue
		}
		r := results[i]
		r.subject, r.peer = h.label, h.peerLabel
		chosen = append(chosen, r)
	}
	return chosen
}

// headlineTable formats results whose figures are all in microseconds.
func headlineTable(results []result) string {
	duration := func(us float64) string {
		if us >= 1000 {
			return digits(us/1000) + " ms"
		}
		return digits(us) + " µs"
	}
	var table strings.Builder
	table.WriteString("| measure | joblock | beside | its figure | ratio (least–greatest) |\n|---|--:|---|--:|--:|\n")
	for _, r := range results {
		theirs, ratio := "", ""
		if r.peer != "" {
			theirs, ratio = duration(r.theirs), fmt.Sprintf("%s (%s–%s)", digits(r.ratio), digits(r.low), digits(r.high))
		}
		fmt.Fprintf(&table, "| %s | %s | %s | %s | %s |\n", r.subject, duration(r.ours), r.peer, theirs, ratio)
	}
	return table.String()
}
