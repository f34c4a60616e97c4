// Move hands a job from one host to another and back, while both keep firing.
//
//	go run ./examples/move postgres://localhost/scratch
//
// The hosts are two stores in this process, and a tick stands in for cron.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/pglock"
)

const (
	name = "move-example"
	tick = 100 * time.Millisecond
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: move CONNECTION-STRING")
	}
	if err := move(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func move(dsn string) error {
	ctx, stop := context.WithCancelCause(context.Background())
	var hosts sync.WaitGroup
	defer hosts.Wait()
	defer stop(nil)

	operator, err := pglock.Open(ctx, dsn)
	if err != nil {
		return err
	}
	defer operator.Close()
	for _, host := range []string{"old", "new"} {
		hosts.Go(func() { stop(fire(ctx, dsn, host)) })
	}

	// A host can be assigned the job once it has tried it.
	if err := until(ctx, operator, func(s pglock.Status) bool { return len(s.Hosts) == 2 }); err != nil {
		return err
	}
	for _, host := range []string{"old", "new", "old"} {
		if err := operator.Handover(ctx, name, host); err != nil {
			return err
		}
		fmt.Println("handed over to", host)
		at := time.Now()
		err := until(ctx, operator, func(s pglock.Status) bool { return len(s.Runs) > 2 && s.Runs[2].Slot.After(at) })
		if err != nil {
			return err
		}
	}
	return nil
}

// fire is one host's cron.
func fire(ctx context.Context, dsn, host string) error {
	store, err := pglock.Open(ctx, dsn, pglock.Host(host))
	if err != nil {
		return err
	}
	defer store.Close()
	for ctx.Err() == nil {
		slot := time.Now().Truncate(tick).Add(tick)
		time.Sleep(time.Until(slot))
		result := job.Run(ctx, store.Job(name, pglock.Slot(slot)), func(context.Context) error {
			fmt.Println("start", host, slot.Format("15:04:05.0"))
			time.Sleep(tick / 3)
			fmt.Println("end", host)
			return nil
		}, job.Logger(slog.New(slog.DiscardHandler)))
		if result.Outcome == job.LockFailed || result.Outcome == job.Lost {
			return errors.Join(result.Err, result.ReleaseErr)
		}
	}
	return nil
}

func until(ctx context.Context, store *pglock.Store, reached func(pglock.Status) bool) error {
	for ; ctx.Err() == nil; time.Sleep(tick / 4) {
		// An error here means that no host has fired yet.
		if status, err := store.Status(ctx, name); err == nil && reached(status) {
			return nil
		}
	}
	return context.Cause(ctx)
}
