package joblock_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/joblock/joblock"
)

func ExampleTryLock() {
	path := filepath.Join(os.TempDir(), fmt.Sprint("report-", os.Getpid(), ".lock"))
	defer os.Remove(path) // a real job leaves its lock file alone

	lock, err := joblock.TryLock(path)
	if err != nil {
		log.Panic(err)
	}
	defer lock.Release()

	_, err = joblock.TryLock(path)
	fmt.Println("a second run finds it busy:", errors.Is(err, joblock.ErrBusy))
	// Output: a second run finds it busy: true
}

func ExampleLockContext() {
	path := filepath.Join(os.TempDir(), fmt.Sprint("import-", os.Getpid(), ".lock"))
	defer os.Remove(path)
	lastRun, err := joblock.TryLock(path)
	if err != nil {
		log.Panic(err)
	}
	time.AfterFunc(10*time.Millisecond, func() { _ = lastRun.Release() })

	lock, err := joblock.LockContext(context.Background(), path, joblock.Timeout(time.Minute))
	if err != nil {
		log.Panic(err)
	}
	defer lock.Release()
	fmt.Println("our turn")
	// Output: our turn
}

func ExampleShared() {
	f, err := os.CreateTemp("", "prices")
	if err != nil {
		log.Panic(err)
	}
	defer os.Remove(f.Name())
	defer f.Close()

	for _, who := range []string{"reader", "reader", "writer"} {
		var mode joblock.Option
		if who == "reader" {
			mode = joblock.Shared()
		}
		lock, err := joblock.TryLockFile(f, mode)
		defer lock.Release()
		fmt.Println(who, "got in:", err == nil)
	}
	// Output:
	// reader got in: true
	// reader got in: true
	// writer got in: false
}
