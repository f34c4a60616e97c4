//go:build platforms

// Package platforms tests the locks on real file systems and in sandboxes. It
// needs root, and scripts/test-platforms runs it: the tests named TestGuest in a
// virtual machine that guest/init sets up, and the others on this machine.
package platforms

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/dotlock"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
)

var lockers = map[string]func(path string) job.Locker{
	"job.File":     func(path string) job.Locker { return job.File(path) },
	"dotlock.File": func(path string) job.Locker { return dotlock.File(path, dotlock.TTL(time.Minute)) },
	"dotlock.Dir":  func(path string) job.Locker { return dotlock.Dir(path, dotlock.TTL(time.Minute)) },
}

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	testkit.Play(testkit.Roles{
		// run LOCKER PATH tries the lock for each line of input. It says "held"
		// and waits for another line if it gets it, and then says how it ended.
		"run": func(args []string) {
			fmt.Println("ready")
			for testkit.Hear() != "" {
				r := job.Run(context.Background(), lockers[args[0]](args[1]), func(context.Context) error {
					fmt.Println("held")
					testkit.Hear()
					return nil
				})
				if r.Outcome == job.Skipped {
					r.Err = nil
				}
				fmt.Println(strings.TrimSuffix(fmt.Sprint(r.Outcome, " ", errors.Join(r.Err, r.ReleaseErr)), " <nil>"))
			}
		},
		// watchful LOCKER PATH is a job that is Overdue at once, and logs its record.
		"watchful": func(args []string) {
			logger := slog.New(slog.NewTextHandler(os.Stdout, nil))
			job.Main(lockers[args[0]](args[1]), nothing, job.Overdue(time.Nanosecond), job.Logger(logger))
		},
		// inspect PATH says "held", "free" or why it cannot tell.
		"inspect": func(args []string) { fmt.Println(inspect(args[0])) },
	})
	m.Run()
}

// runner is a process in the role "run".
type runner struct{ *testkit.Process }

func runCommand(locker, path string) *exec.Cmd { return testkit.Self("run", locker, path) }

func startRunner(t *testing.T, cmd *exec.Cmd) runner {
	t.Helper()
	return runner{testkit.Start(t, cmd).Expect("ready")}
}

// try returns "held", "skipped", or another outcome with its error.
func (r runner) try() string {
	r.Say("try")
	return r.Line()
}

func (r runner) hold() runner {
	r.Say("try")
	r.Expect("held")
	return r
}

func (r runner) release() {
	r.Say("release")
	r.Expect("succeeded")
}

func try(path string, opts ...joblock.Option) error {
	lock, err := joblock.TryLock(path, opts...)
	return errors.Join(err, lock.Release())
}

func nothing(context.Context) error { return nil }

func inspect(path string) string {
	status, err := joblock.Inspect(path)
	if err != nil {
		return err.Error()
	} else if status.Held {
		return "held"
	}
	return "free"
}

// run runs a program that must succeed.
func run(t *testing.T, program string, args ...string) {
	t.Helper()
	code, out := testkit.Run(t, exec.Command(testkit.Need(t, program), args...))
	require.Zero(t, code, out)
}

// mount runs a program with a new directory as its last argument, and unmounts
// that directory when the test ends.
func mount(t *testing.T, program string, args ...string) (dir string) {
	t.Helper()
	testkit.NeedRoot(t)
	dir = testkit.Dir(t)
	run(t, program, append(args, dir)...)
	t.Cleanup(func() { run(t, "umount", "-l", dir) })
	return dir
}

// format returns an image of a new file system, for a loop device.
func format(t *testing.T, mkfs string, megabytes int64) string {
	t.Helper()
	image := filepath.Join(testkit.Dir(t), "image")
	testkit.Write(t, image, "")
	require.NoError(t, os.Truncate(image, megabytes<<20))
	run(t, mkfs, image)
	return image
}

// wrapped returns cmd as run by another program, which args begin with.
func wrapped(t *testing.T, cmd *exec.Cmd, args ...string) *exec.Cmd {
	t.Helper()
	outer := exec.Command(testkit.Need(t, args[0]), append(args[1:], cmd.Args...)...)
	outer.Env, outer.Dir = cmd.Env, "/"
	return outer
}

// setDate sets both of a file's times, since bindfs ignores a call for just one.
func setDate(path string, date time.Time) error { return os.Chtimes(path, date, date) }
