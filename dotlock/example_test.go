//go:build linux || darwin

package dotlock_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/joblock/joblock/dotlock"
	"github.com/joblock/joblock/job"
)

func ExampleDir() {
	path := filepath.Join(os.TempDir(), fmt.Sprint("backup-", os.Getpid(), ".lock"))
	lock := dotlock.Dir(path, dotlock.TTL(time.Hour))
	quiet := job.Logger(slog.New(slog.DiscardHandler))
	script := func() { fmt.Println("the script got in:", exec.Command("mkdir", path).Run() == nil) }
	backup := func(context.Context) error { script(); return nil }

	fmt.Println("the job", job.Run(context.Background(), lock, backup, quiet).Outcome)
	script()
	defer os.Remove(path)
	fmt.Println("the job", job.Run(context.Background(), lock, backup, quiet).Outcome)
	// Output:
	// the script got in: false
	// the job succeeded
	// the script got in: true
	// the job skipped
}

func ExampleFile() {
	// In place of: lockfile -r 0 -l 3600 /var/lib/myapp/report.lock && { report; rm -f /var/lib/myapp/report.lock; }
	job.Main(dotlock.File("/var/lib/myapp/report.lock", dotlock.TTL(time.Hour)), job.Command(exec.Command("report")))
}
