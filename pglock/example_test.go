package pglock_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/pglock"
)

// Every host has the line "0 3 * * * invoices" in its crontab, and one of them
// does each night's run.
func Example() {
	store, err := pglock.Open(context.Background(), "") // from PGHOST, PGUSER and so on
	if err != nil {
		log.Fatal(err)
	}
	job.Main(store.Job("invoices", pglock.Schedule("0 3 * * *")), func(ctx context.Context) error {
		token, _ := pglock.Token(ctx)
		fmt.Println("sending invoices under token", token)
		return nil
	}, job.Limit(time.Hour))
}

func ExampleOpen() {
	// Either server may be the primary. If both are away, keep trying for a minute.
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	store, err := pglock.Open(ctx, "postgres://jobs@db1,db2/shop")
	if err != nil {
		fmt.Println(err)
		return
	}
	job.Main(store.Job("invoices"), func(context.Context) error { return nil }, job.Wait(time.Minute))
}

// A service gives the store the settings of the pool that it has anyway.
func ExampleOpenConfig() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, "postgres://shop@pgbouncer:6432/shop")
	if err != nil {
		log.Fatal(err)
	}
	store, err := pglock.OpenConfig(ctx, pool.Config())
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	result := job.Run(ctx, store.Job("expire carts", pglock.Every(time.Hour)), func(ctx context.Context) error {
		_, err := pool.Exec(ctx, `DELETE FROM cart WHERE touched < now() - interval '30 days'`)
		return err
	})
	fmt.Println(result.Outcome)
}
