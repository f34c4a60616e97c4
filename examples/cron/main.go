// Cron is a job for a crontab line such as
//
//	*/5 * * * * /usr/local/bin/report
//
// It waits a little for the last run, is stopped if it takes too long, and fails
// loudly if an earlier run has been holding the lock for far too long.
package main

import (
	"context"
	"flag"
	"fmt"
	"time"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/job"
)

var (
	path    = flag.String("lock", "/run/lock/example/report.lock", "the lock file")
	wait    = flag.Duration("wait", time.Minute, "how long to wait for the last run; less than the interval")
	limit   = flag.Duration("limit", 20*time.Minute, "how long a run may take")
	overdue = flag.Duration("overdue", 30*time.Minute, "the age at which a holder is an alarm; more than the limit")
	work    = flag.Duration("work", time.Second, "how long this example pretends to work")
)

func main() {
	flag.Parse()
	job.Main(job.File(*path, joblock.CreateDir()), report, job.Wait(*wait), job.Limit(*limit), job.Overdue(*overdue))
}

func report(ctx context.Context) error {
	fmt.Println("writing the report")
	select {
	case <-time.After(*work):
		fmt.Println("report sent")
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
