// Skip runs a job unless its last run is still going.
//
//	go run ./examples/skip /tmp/report.lock
//
// The job copies standard input to standard output. The exit code is 0 after a
// run or a skip, 1 if the job failed, and 73 if the lock could not be tried.
package main

import (
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/joblock/joblock"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: skip LOCKFILE")
	}
	os.Exit(run(os.Args[1])) // os.Exit would pass over a defer in main
}

func run(path string) int {
	lock, err := joblock.TryLock(path)
	if errors.Is(err, joblock.ErrBusy) {
		log.Print("skipped: ", err)
		return 0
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
