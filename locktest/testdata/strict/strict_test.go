package strict_test

import (
	"errors"
	"flag"
	"log"
	"path/filepath"
	"testing"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/locktest"
)

func TestMain(m *testing.M) {
	database := flag.String("database", "", "required")
	if flag.Parse(); *database == "" {
		log.Fatal("-database is required")
	}
	m.Run()
}

func TestHold(t *testing.T) {
	path := filepath.Join(t.TempDir(), "job.lock")
	locktest.Hold(t, path)
	if _, err := joblock.TryLock(path); !errors.Is(err, joblock.ErrBusy) {
		t.Fatal(err)
	}
}
