package job_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/joblock/joblock/job"
)

func ExampleMain() {
	job.Main(
		job.File("/var/lib/myapp/backup.lock"),
		job.Command(exec.Command("rsync", "-a", "/srv/", "/backup/")),
		job.Limit(time.Hour), job.Overdue(2*time.Hour),
	)
}

func ExampleRun() {
	path := filepath.Join(os.TempDir(), fmt.Sprint("sync-", os.Getpid(), ".lock"))
	defer os.Remove(path) // a real job leaves its lock file alone

	result := job.Run(context.Background(), job.File(path), func(ctx context.Context) error {
		<-ctx.Done() // a job that takes too long
		return ctx.Err()
	}, job.Limit(time.Millisecond), job.Logger(slog.New(slog.DiscardHandler)))

	fmt.Println(result.Outcome, result.ExitCode())
	// Output: timed_out 124
}

// A job may run commands as its steps. They share its lock and its limit.
func ExampleCommand() {
	job.Main(job.File("/var/lib/myapp/backup.lock"), func(ctx context.Context) error {
		if err := job.Command(exec.Command("pg_dump", "-f", "/backup/shop.sql", "shop"))(ctx); err != nil {
			return err
		}
		return job.Command(exec.Command("gzip", "-f", "/backup/shop.sql"))(ctx)
	}, job.Limit(time.Hour))
}

// A dead man's switch is a monitor that raises an alarm when its pings stop. Pinged
// only after a success, it also notices a job that always skips or never starts.
func ExampleReport() {
	monitor := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println("the monitor got", r.URL.Path)
	}))
	defer monitor.Close()
	path := filepath.Join(os.TempDir(), fmt.Sprint("report-", os.Getpid(), ".lock"))
	defer os.Remove(path) // a real job leaves its lock file alone

	ping := job.Report(func(result job.Result) {
		if result.Outcome != job.Succeeded {
			return
		}
		client := http.Client{Timeout: 10 * time.Second}
		if response, err := client.Get(monitor.URL + "/ping/report"); err == nil {
			response.Body.Close()
		}
	})
	job.Run(context.Background(), job.File(path), func(context.Context) error { return nil }, ping)
	// Output: the monitor got /ping/report
}
