package locktest_test

import (
	"path/filepath"
	"testing"

	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/locktest"
)

func ExampleConform() {
	_ = func(t *testing.T) { // the body of a test
		locktest.Conform(t, func(t *testing.T) job.Locker {
			return job.File(filepath.Join(t.TempDir(), "job.lock")) // your Locker here
		})
	}
}
