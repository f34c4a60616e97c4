package locktest_test

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/locktest"
)

func ExampleHold() {
	_ = func(t *testing.T) { // the body of a test
		path := filepath.Join(t.TempDir(), "job.lock")
		holder := locktest.Hold(t, path)
		if _, err := joblock.TryLock(path); !errors.Is(err, joblock.ErrBusy) {
			t.Fatalf("got %v beside process %d", err, holder.PID())
		}
	}
}
