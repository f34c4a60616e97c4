// Shared lets many readers in at once, or one writer.
//
//	go run ./examples/shared read /tmp/data.lock
//	go run ./examples/shared write /tmp/data.lock
//
// Each keeps the lock until its standard input ends. Writing needs Linux.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/joblock/joblock"
)

func main() {
	if len(os.Args) != 3 || (os.Args[1] != "read" && os.Args[1] != "write") {
		log.Fatal("usage: shared read|write LOCKFILE")
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(role, path string) error {
	// The kernel lets a new reader pass a waiting writer, so a stream of readers
	// could keep it out for ever. With Priority, new readers wait behind it.
	mode := joblock.Priority()
	if role == "read" {
		mode = joblock.Shared()
	}
	lock, err := joblock.LockContext(context.Background(), path, mode)
	if err != nil {
		return err
	}
	defer lock.Release()

	fmt.Println(role, "until the input ends")
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}
