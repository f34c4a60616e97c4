package locktest_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/locktest"
)

func try(path string) error {
	lock, err := joblock.TryLock(path)
	if err != nil {
		return err
	}
	return lock.Release()
}

func TestLockIsFreeWhenTheHolderHasEnded(t *testing.T) {
	for i := range 16 {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			path := filepath.Join(testkit.Dir(t), "ночная задача.lock")
			h := locktest.Hold(t, path)
			require.ErrorIs(t, try(path), joblock.ErrBusy)
			[]func(){h.Release, h.Kill}[i%2]()
			require.NoError(t, try(path))
			h.Kill()
			h.Release()
		})
	}
}

func TestOptionsReachTheHolderAndTheTestCleansUp(t *testing.T) {
	path := filepath.Join(testkit.Dir(t), "new", "job.lock")
	t.Run("holding", func(t *testing.T) {
		first := locktest.Hold(t, path, joblock.Shared(), joblock.CreateDir())
		assert.NotEqual(t, first.PID(), locktest.Hold(t, path, joblock.Shared()).PID())
		assert.ErrorIs(t, try(path), joblock.ErrBusy)
	})
	assert.NoError(t, try(path))
}

type failing struct {
	testing.TB
	message chan string
}

func (f failing) Fatalf(format string, args ...any) {
	f.message <- fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestHoldFailsTheTestWithTheReason(t *testing.T) {
	busy := testkit.Path(t)
	locktest.Hold(t, busy)
	for path, reason := range map[string]string{busy: "is busy", busy + ".d/job.lock": "CreateDir"} {
		f := failing{t, make(chan string)}
		go locktest.Hold(f, path)
		assert.Contains(t, testkit.Receive(t, f.message), reason)
	}
}

func TestInAPackageWithAStrictTestMain(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Wine has no go command")
	}
	code, out := testkit.Run(t, exec.Command("go", "test", "-count=1", "-cover", "./testdata/strict", "-database=test"))
	assert.Zero(t, code, out)
	assert.Contains(t, out, "100.0% of statements")
}
