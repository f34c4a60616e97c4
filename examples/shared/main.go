// Shared lets many readers in at once, or one writer.
//
//	go run ./examples/shared read /tmp/data.lock
//	go run ./examples/shared write /tmp/data.lock
//
// Each keeps the lock until its standard input ends.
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
	var opts []joblock.Option
	if role == "read" {
		opts = append(opts, joblock.Shared())
	}
	lock, err := enter(context.Background(), path, opts...)
	if err != nil {
		return err
	}
	defer lock.Release()

	fmt.Println(role, "until the input ends")
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// enter takes the lock by way of a gate. The kernel lets a new reader pass a
// waiting writer, so a stream of readers could keep it out for ever. Here the
// writer waits while it holds the gate, and new readers queue behind it.
func enter(ctx context.Context, path string, opts ...joblock.Option) (*joblock.Lock, error) {
	gate, err := joblock.LockContext(ctx, path+".gate")
	if err != nil {
		return nil, err
	}
	defer gate.Release()
	return joblock.LockContext(ctx, path, opts...)
}
