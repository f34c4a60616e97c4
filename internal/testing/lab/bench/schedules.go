//go:build linux

package main

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/joblock/joblock/internal/dirstore"
	"github.com/joblock/joblock/internal/health"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/ledger"
	"github.com/joblock/joblock/ledger/driver"
)

func init() {
	groups = append(groups, scheduleExperiments)
	roles["idle server"] = func(args []string) { fmt.Println(serveIdly(args[0])) }
}

func scheduleExperiments() []experiment {
	const (
		share   = "% of a core"
		delay   = "median ms after the slot"
		idle    = "1,000 idle daily jobs"
		prompt  = "a job on Dir"
		many    = "1,000 jobs"
		few     = "100 jobs"
		million = "a million slots missed"
		ten     = "ten slots missed"
	)
	checks := map[string]func() figures{}
	return []experiment{{
		name: "Serve",
		subjects: map[string]func() figures{
			idle:   sync.OnceValue(func() figures { return figures{share: idleShareOfServe()} }), // it takes two minutes
			prompt: func() figures { return figures{delay: delayOfServe()} },
		},
		rows: []row{{share, idle, "", atMost(0.1)}, {delay, prompt, "", atMost(10)}},
	}, {
		name: "check with schedules",
		prepare: func() func() {
			spec := func(i int) ledger.JobOption {
				return ledger.Schedule(fmt.Sprintf("CRON_TZ=Europe/Oslo %d %d %s", i%60, i%24, []string{"* * *", "* * mon-fri", "1 * *"}[i%3]))
			}
			checks[many], checks[few] = checkOf(1000, spec), checkOf(100, spec)
			checks[million], checks[ten] = checkAfter(1_000_000*time.Minute), checkAfter(12*time.Minute)
			return func() {}
		},
		subjects: checks,
		rows:     []row{{perCall, many, few, atMost(12)}, {perCall, million, ten, atMost(1.2)}},
	}}
}

func newLedger() *ledger.Store { return testkit.Must(ledger.Dir(filepath.Dir(newPath()))) }

// idleShareOfServe measures in a new process, since this one has the heap and the clients of
// earlier experiments.
func idleShareOfServe() (percent float64) {
	server := start(testkit.Self("idle server", filepath.Dir(newPath())))
	defer server.stop()
	server.scan(&percent)
	return percent
}

// serveIdly returns how much of a core this process uses in two minutes. In that time each
// job looks at the clock, and Go collects garbage once unasked.
func serveIdly(dir string) (percent float64) {
	store := testkit.Must(ledger.Dir(dir))
	ctx, cancel := context.WithCancel(live)
	var serving sync.WaitGroup
	defer serving.Wait()
	defer cancel()
	daily := ledger.Schedule(fmt.Sprintf("0 %d * * *", (time.Now().Hour()+12)%24))
	for i := range 1000 {
		serving.Go(func() { testkit.Check(ledger.Serve(ctx, store.Job(fmt.Sprint(i), daily), emptyRun, logged)) })
	}
	for len(testkit.Must(store.List(ctx))) < 1000 {
		time.Sleep(100 * time.Millisecond)
	}
	time.Sleep(2 * time.Second)
	const span = 2 * time.Minute
	before := cpuTime()
	time.Sleep(span)
	return 100 * float64(cpuTime()-before) / float64(span)
}

func delayOfServe() float64 {
	ctx, cancel := context.WithTimeout(live, 4*time.Second)
	defer cancel()
	var delays []float64
	testkit.Check(ledger.Serve(ctx, newLedger().Job("job", ledger.Every(200*time.Millisecond)), func(ctx context.Context) error {
		slot, _ := ledger.ScheduledFor(ctx)
		delays = append(delays, micros(time.Since(slot))/1000)
		return nil
	}, logged))
	return median(delays[1:]) // the first makes up for a slot
}

// checkOf returns a subject that does what the check command does, for jobs that have
// had one start.
func checkOf(jobs int, schedule func(int) ledger.JobOption) func() figures {
	store := newLedger()
	for i := range jobs {
		job.Run(live, store.Job(fmt.Sprint(i), schedule(i)), emptyRun, logged)
	}
	return check(store)
}

// checkAfter is checkOf for one job, with a slot each minute, that was started long ago.
func checkAfter(age time.Duration) func() figures {
	files := new(dirstore.Directory)
	testkit.Check(files.Open(filepath.Dir(newPath())))
	backend := &lateBackend{files, age}
	store := testkit.Must(ledger.New(backend))
	job.Run(live, store.Job("job", ledger.Schedule("* * * * *")), emptyRun, logged)
	return check(store)
}

// lateBackend lists its jobs as they will stand later.
type lateBackend struct {
	driver.Backend
	by time.Duration
}

func (b *lateBackend) List(ctx context.Context, name string, runs int) ([]driver.Listing, error) {
	all, err := b.Backend.List(ctx, name, runs)
	for i := range all {
		all[i].Now = all[i].Now.Add(b.by)
	}
	return all, err
}

func check(store *ledger.Store) func() figures {
	return timed(func() {
		for _, status := range testkit.Must(store.List(live)) {
			health.Limits{}.Judge(status)
		}
	})
}
