//go:build !joblock_portable

package joblock_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/joblock/joblock"
)

// Before a wait that may be long, say who we are waiting for.
func ExampleInspect() {
	dir, remove := scratch()
	defer remove()
	path := filepath.Join(dir, "deploy.lock")
	other, err := joblock.TryLock(path)
	if err != nil {
		log.Panic(err)
	}

	lock, err := joblock.TryLock(path)
	if errors.Is(err, joblock.ErrBusy) {
		// If Inspect cannot tell, there is just nobody to name.
		status, _ := joblock.Inspect(path)
		for _, holder := range status.Holders {
			log.Printf("waiting for process %d, which has had the lock for %v", holder.PID, time.Since(holder.Since).Round(time.Second))
			fmt.Println("the holder is this example:", holder.PID == os.Getpid())
		}
		time.AfterFunc(10*time.Millisecond, func() { _ = other.Release() })
		lock, err = joblock.LockContext(context.Background(), path)
	}
	if err != nil {
		log.Panic(err)
	}
	defer lock.Release()
	// Output: the holder is this example: true
}

func ExamplePriority() {
	dir, remove := scratch()
	defer remove()
	path := filepath.Join(dir, "prices.lock")
	reader, err := joblock.TryLock(path, joblock.Shared())
	if err != nil {
		log.Panic(err)
	}
	// Each reader leaves only when the next is in, until one is turned away.
	go func() {
		for reader != nil {
			next, _ := joblock.TryLock(path, joblock.Shared())
			_ = reader.Release()
			reader = next
		}
	}()

	writer, err := joblock.LockContext(context.Background(), path, joblock.Priority())
	if err != nil {
		log.Panic(err)
	}
	defer writer.Release()
	fmt.Println("the writer's turn")
	// Output: the writer's turn
}

// A long job calls Refresh between its steps. The package job does so by itself.
func ExampleLock_Refresh() {
	dir, remove := scratch()
	defer remove()
	path := filepath.Join(dir, "sync.lock")
	lock, err := joblock.TryLock(path)
	if err != nil {
		log.Panic(err)
	}
	defer lock.Release()

	_ = os.Remove(path) // as a cleaner might
	if err := lock.Refresh(); errors.Is(err, joblock.ErrLost) {
		log.Panic("someone else got in; stop the work")
	}
	_, err = os.Stat(path)
	fmt.Println("the file is back, and locked:", err == nil)
	// Output: the file is back, and locked: true
}

// If this program is killed, the command keeps the lock until it ends.
func ExampleLock_Inherit() {
	dir, remove := scratch()
	defer remove()
	lock, err := joblock.TryLock(filepath.Join(dir, "backup.lock"))
	if err != nil {
		log.Panic(err)
	}
	defer lock.Release()

	cmd := exec.Command("echo", "backing up")
	cmd.Stdout = os.Stdout
	if err := lock.Inherit(cmd); err != nil {
		log.Panic(err)
	}
	if err := cmd.Run(); err != nil {
		log.Panic(err)
	}
	// Output: backing up
}
