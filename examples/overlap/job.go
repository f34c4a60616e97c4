package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/joblock/joblock"
)

// runCopy is one copy of the job. It sets off when its input ends.
func runCopy(policy, path string) (err error) {
	fmt.Println("ready")
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}

	var lock *joblock.Lock
	switch policy {
	case "skip":
		lock, err = joblock.TryLock(path)
	case "wait":
		lock, err = joblock.LockContext(context.Background(), path)
	}
	if errors.Is(err, joblock.ErrBusy) {
		say("SKIP")
		return nil
	} else if err != nil {
		return err
	}
	defer lock.Release()

	say("START")
	time.Sleep(*work)
	say("END")
	return nil
}

func say(what string) { fmt.Println(what, time.Now().UnixNano()) }
