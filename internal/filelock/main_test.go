package filelock_test

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"reflect"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/sys"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/internal/wait"
)

// roles are the second processes. Each takes a path and the words for options.
var roles = testkit.Roles{
	"try": func(args []string) {
		switch _, err := joblock.TryLock(args[0], options(args[1])...); {
		case err == nil:
			fmt.Println("free")
		case errors.Is(err, joblock.ErrBusy):
			fmt.Println("busy")
		default:
			fmt.Println(err)
		}
	},
	"hold": func(args []string) {
		lock := testkit.Must(joblock.LockContext(context.Background(), args[0], options(args[1])...))
		fmt.Println("held")
		testkit.Hear()
		testkit.Check(lock.Release())
	},
	"contend": func(args []string) {
		fmt.Println("ready")
		testkit.Hear()
		overlaps := 0
		for range 200 {
			lock := testkit.Must(joblock.LockContext(context.Background(), args[0], append(options(args[1]), joblock.Timeout(testkit.Patience))...))
			if !testkit.Alone(args[2]) {
				overlaps++
			}
			testkit.Check(lock.Release())
		}
		fmt.Println(overlaps, "overlaps")
	},
}

func TestMain(m *testing.M) {
	testkit.Play(roles)
	m.Run()
}

func options(words string) (opts []joblock.Option) {
	for word := range strings.FieldsSeq(words) {
		name, number, _ := strings.Cut(word, "=")
		n, _ := strconv.Atoi(number)
		opts = append(opts, map[string]joblock.Option{
			"shared": joblock.Shared(), "fcntl": joblock.Fcntl(), "noguard": joblock.NoGuard(), "createdir": joblock.CreateDir(),
			"nocreate": joblock.NoCreate(),
			"atmost":   joblock.AtMost(n), "maxwaiters": joblock.MaxWaiters(n), "priority": joblock.Priority(),
		}[name])
	}
	return opts
}

// eachMechanism runs test with the word for each mechanism of this system.
func eachMechanism(t *testing.T, test func(t *testing.T, mechanism string)) {
	t.Run("flock", func(t *testing.T) { test(t, "") })
	if sys.Linux {
		t.Run("fcntl", func(t *testing.T) { test(t, "fcntl") })
	}
}

// take takes a lock in this process until the test ends.
func take(t *testing.T, path, words string) *joblock.Lock {
	t.Helper()
	lock, err := joblock.TryLock(path, options(words)...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = lock.Release() })
	return lock
}

// hold takes a lock in a second process.
func hold(t *testing.T, path, words string) *testkit.Process {
	t.Helper()
	return testkit.Start(t, testkit.Self("hold", path, words)).Expect("held")
}

// ask returns what a second process finds: "free", "busy" or an error.
func ask(t *testing.T, path, words string) string {
	t.Helper()
	return output(t, testkit.Self("try", path, words))
}

// contend has four processes take turns at a lock, and requires that the witness
// at the given path never sees two inside.
func contend(t *testing.T, path, words, witness string) {
	t.Helper()
	var rivals []*testkit.Process
	for range 4 {
		rivals = append(rivals, testkit.Start(t, testkit.Self("contend", path, words, witness)).Expect("ready"))
	}
	for _, p := range rivals {
		p.Say("go")
	}
	for _, p := range rivals {
		p.Expect("0 overlaps").Finish()
	}
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	_, out := testkit.Run(t, cmd)
	return strings.TrimSpace(out)
}

// await waits for a lock on a goroutine, and releases it at once.
func await(ctx context.Context, path string, opts ...joblock.Option) <-chan error {
	return testkit.Go(func() error {
		lock, err := joblock.LockContext(ctx, path, opts...)
		return errors.Join(err, lock.Release())
	})
}

// untilWaiting returns when n goroutines are in a wait for a lock: a call of LockContext or
// LockFileContext has led them into package wait.
func untilWaiting(t *testing.T, n int) {
	t.Helper()
	inWait := reflect.TypeFor[wait.Watch]().PkgPath() + "."
	records := make([]runtime.StackRecord, n+1000)
	testkit.Until(t, fmt.Sprint(n, " goroutines wait"), func() bool {
		count, _ := runtime.GoroutineProfile(records)
		waiting := 0
		for _, record := range records[:count] {
			if calls := functions(record); strings.Contains(calls, inWait) && (strings.Contains(calls, ".LockContext ") || strings.Contains(calls, ".LockFileContext ")) {
				waiting++
			}
		}
		return waiting == n
	})
}

// functions returns the names on a stack, each followed by a space.
func functions(record runtime.StackRecord) string {
	var names strings.Builder
	for frames, more := runtime.CallersFrames(record.Stack()), true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		names.WriteString(frame.Function + " ")
	}
	return names.String()
}
