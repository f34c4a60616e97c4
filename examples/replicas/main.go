// Replicas is a service with a scheduler inside. Start it several times: every copy
// fires each second, and one of them does that second's work.
//
//	go run . -dir /tmp/ticks -scheduler robfig -ahead 100ms &
//	go run . -dir /tmp/ticks -scheduler gocron
//
// A lock alone would not do. The work is over before a replica with a slower clock
// fires, so that one would find the lock free and do it again.
//
// These replicas share a directory. On several hosts, get the store from pglock or
// redislock instead; nothing else changes.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/ledger"
)

// everySecond is the schedule, for the scheduler and for the ledger alike.
const everySecond = "* * * * * *"

var (
	dir       = flag.String("dir", "ticks", "the directory of the ledger")
	scheduler = flag.String("scheduler", "robfig", "robfig or gocron")
	ahead     = flag.Duration("ahead", 0, "pretend that this replica's clock is this far ahead")
)

// schedulers call tick on schedule until ctx ends.
var schedulers = map[string]func(ctx context.Context, tick func()) error{"robfig": underRobfig, "gocron": underGocron}

func main() {
	flag.Parse()
	if err := serve(); err != nil {
		log.Fatal(err)
	}
}

func serve() error {
	schedule, ok := schedulers[*scheduler]
	if !ok {
		return fmt.Errorf("there is no scheduler %q", *scheduler)
	}
	store, err := ledger.Dir(*dir)
	if err != nil {
		return err
	}
	defer store.Close()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	once := store.Job("tick", ledger.Schedule(everySecond))
	return schedule(ctx, func() { job.Run(ctx, once, work) })
}

func work(ctx context.Context) error {
	slot, _ := ledger.ScheduledFor(ctx)
	fmt.Println(slot.Format(time.RFC3339))
	return nil
}
