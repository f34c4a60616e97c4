// Cron is a job for a crontab line such as
//
//	*/5 * * * * /usr/local/bin/report -lock $HOME/report.lock
//
// It waits a little for the last run, is stopped if it takes too long, and fails
// loudly if an earlier run has been holding the lock for far too long. With
// -ping it tells a dead man's switch, a monitor that raises an alarm when it hears
// nothing, of every success and failure.
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/job"
)

var (
	path    = flag.String("lock", "report.lock", "the lock file")
	wait    = flag.Duration("wait", time.Minute, "how long to wait for the last run; less than the interval")
	limit   = flag.Duration("limit", 20*time.Minute, "how long a run may take")
	overdue = flag.Duration("overdue", 30*time.Minute, "the age at which a holder is an alarm; more than the limit")
	monitor = flag.String("ping", "", "the URL to request after a success; URL/fail is for a failure")
	work    = flag.Duration("work", time.Second, "how long this example pretends to work")
)

func main() {
	flag.Parse()
	job.Main(job.File(*path, joblock.CreateDir()), report, job.Wait(*wait), job.Limit(*limit), job.Overdue(*overdue), job.Report(ping))
}

// ping says nothing of a skip, so a job that only ever skips sets off the alarm.
func ping(result job.Result) {
	if *monitor == "" || result.Outcome == job.Skipped {
		return
	}
	url := *monitor
	if result.Outcome != job.Succeeded {
		url += "/fail"
	}
	client := http.Client{Timeout: 10 * time.Second}
	response, err := client.Get(url)
	if err != nil {
		slog.Error("cannot ping the monitor", "reason", err)
		return
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		slog.Error("the monitor refused the ping", "status", response.Status)
	}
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
