// Wait runs a job as soon as its last run has ended.
//
//	go run ./examples/wait -timeout 30s /tmp/report.lock
//
// The job copies standard input to standard output. The exit code is 0 after a
// run, 1 if the job failed, 73 if the lock could not be tried, and 75 if the
// wait ran out.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/joblock/joblock"
)

func main() {
	timeout := flag.Duration("timeout", time.Minute, "how long to wait; keep it below the job's interval")
	if flag.Parse(); flag.NArg() != 1 {
		log.Fatal("usage: wait [-timeout DURATION] LOCKFILE")
	}
	os.Exit(run(flag.Arg(0), *timeout)) // os.Exit would pass over a defer in main
}

func run(path string, timeout time.Duration) int {
	lock, err := joblock.LockContext(context.Background(), path, joblock.Timeout(timeout))
	if errors.Is(err, joblock.ErrBusy) {
		log.Print("skipped: ", err)
		return 75
	} else if err != nil {
		log.Print("lock failed: ", err)
		return 73
	}
	defer lock.Release()

	if err := work(); err != nil {
		log.Print("job failed: ", err)
		return 1
	}
	return 0
}

func work() error {
	fmt.Println("working until the input ends")
	_, err := io.Copy(os.Stdout, os.Stdin)
	return err
}
