package pglock_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/pglock"
)

// Every host has the line "0 3 * * * invoices" in its crontab, and one of them
// does each night's run.
func ExampleStore_Job() {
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
