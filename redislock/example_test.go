package redislock_test

import (
	"context"
	"log"
	"os"

	"github.com/redis/go-redis/v9"

	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/ledger"
	"github.com/joblock/joblock/redislock"
)

// Every host starts this program at 03:00, and one of them sends the invoices.
func ExampleNew() {
	client := redis.NewClient(&redis.Options{Addr: "redis.example.com:6379", Password: os.Getenv("REDIS_PASSWORD")})
	store, err := redislock.New(client)
	if err != nil {
		log.Fatal(err)
	}
	job.Main(store.Job("invoices", ledger.Schedule("0 3 * * *")), func(ctx context.Context) error {
		day, _ := ledger.ScheduledFor(ctx)
		log.Print("sending the invoices of ", day)
		return nil
	})
}
