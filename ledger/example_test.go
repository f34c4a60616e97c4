package ledger_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/ledger"
)

// exampleStore returns a store in a new directory, and a function that removes it.
func exampleStore() (store *ledger.Store, remove func()) {
	path, err := os.MkdirTemp("", "ledger")
	if err != nil {
		log.Fatal(err)
	}
	if store, err = ledger.Dir(path); err != nil {
		log.Fatal(err)
	}
	return store, func() { _ = os.RemoveAll(path) }
}

func ExampleDir() {
	store, err := ledger.Dir("/var/lib/billing")
	if err != nil {
		log.Fatal(err)
	}
	job.Main(store.Job("invoices", ledger.Schedule("0 3 * * *")), func(ctx context.Context) error {
		day, _ := ledger.ScheduledFor(ctx)
		fmt.Println("sending the invoices of", day.Format(time.DateOnly))
		return nil
	})
}

func ExampleSlot() {
	store, remove := exampleStore()
	defer remove()

	january := store.Job("invoices", ledger.Slot(time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC)))
	for range 2 {
		result := job.Run(context.Background(), january, func(ctx context.Context) error {
			month, _ := ledger.ScheduledFor(ctx)
			fmt.Println("billing", month.Month())
			return nil
		})
		fmt.Println(result.Outcome, errors.Is(result.Err, ledger.ErrSlotDone))
	}
	// Output:
	// billing January
	// succeeded false
	// skipped true
}

func ExampleAttempts() {
	store, remove := exampleStore()
	defer remove()

	backup := store.Job("backup", ledger.Slot(time.Now()), ledger.Attempts(2))
	for range 3 {
		result := job.Run(context.Background(), backup, func(context.Context) error { return errors.New("no tape") })
		fmt.Println(result.Outcome, errors.Is(result.Err, ledger.ErrSlotFailed))
	}
	// Output:
	// failed false
	// failed false
	// skipped true
}

func ExampleToken() {
	store, remove := exampleStore()
	defer remove()

	for range 2 {
		job.Run(context.Background(), store.Job("export"), func(ctx context.Context) error {
			fmt.Println(ledger.Token(ctx))
			return nil
		})
	}
	// Output:
	// 1 true
	// 2 true
}

func ExampleStore_Status() {
	store, remove := exampleStore()
	defer remove()
	ctx := context.Background()

	job.Run(ctx, store.Job("backup"), func(context.Context) error { return nil })
	job.Run(ctx, store.Job("backup"), func(context.Context) error { return errors.New("no tape") })
	status, err := store.Status(ctx, "backup")
	fmt.Println("late:", time.Since(status.LastSuccess) > 26*time.Hour, "failures in a row:", status.Failures, err)
	// Output: late: false failures in a row: 1 <nil>
}

func ExampleStore_Resolve() {
	store, remove := exampleStore()
	defer remove()
	ctx := context.Background()

	backup := store.Job("backup", ledger.Slot(time.Now()))
	job.Run(ctx, backup, func(context.Context) error { return errors.New("no tape") })
	fmt.Println(store.Resolve(ctx, "backup", ledger.Retry))
	fmt.Println(job.Run(ctx, backup, func(context.Context) error { return nil }).Outcome)
	// Output:
	// <nil>
	// succeeded
}

func ExampleStore_Freeze() {
	store, remove := exampleStore()
	defer remove()
	ctx := context.Background()
	start := func() job.Outcome {
		return job.Run(ctx, store.Job("import"), func(context.Context) error { return nil }).Outcome
	}

	fmt.Println(start())
	fmt.Println(store.Freeze(ctx, "import"), store.Drain(ctx, "import"), start())
	fmt.Println(store.AssignAny(ctx, "import"), start())
	// Output:
	// succeeded
	// <nil> <nil> skipped
	// <nil> succeeded
}
