package job_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/job"
)

func ExampleMain() {
	job.Main(
		job.File("/run/lock/myapp/backup.lock", joblock.CreateDir()),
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
