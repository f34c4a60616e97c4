package dotlock_test

import (
	"context"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/dotlock"
	"github.com/joblock/joblock/internal/sys"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/locktest"
)

func TestRealToolsBothWays(t *testing.T) {
	for _, c := range []struct{ kind, take, free string }{
		{"file", "lockfile -r 0 -l 3600", "rm -f"},
		{"file", "dotlockfile -r 0", "dotlockfile -u"},
		{"file", "dotlockfile -r 0 -p", "dotlockfile -u"},
		{"dir", "mkdir", "rmdir"},
	} {
		t.Run(c.take, func(t *testing.T) {
			path := filepath.Join(testkit.Dir(t), "ночной отчёт.lock")
			tool := func(line string) error {
				words := strings.Fields(line)
				return exec.Command(testkit.Need(t, words[0]), append(words[1:], path)...).Run()
			}
			lock := kinds[c.kind](path+"/", dotlock.TTL(time.Hour))
			require.NoError(t, job.Run(t.Context(), lock, func(context.Context) error {
				assert.Error(t, tool(c.take))
				return nil
			}).Err)

			require.NoError(t, tool(c.take))
			assert.ErrorIs(t, outcome(t, job.Skipped, lock), joblock.ErrBusy)
			waiter := testkit.Go(func() job.Result { return job.Run(t.Context(), lock, nothing, job.Wait(job.Forever)) })
			assert.Equal(t, 75, job.Run(t.Context(), lock, nothing, job.Wait(30*time.Millisecond)).ExitCode())
			assert.Empty(t, waiter)
			require.NoError(t, tool(c.free))
			assert.NoError(t, testkit.Receive(t, waiter).Err)
			nothingLeft(t, path)
		})
	}
}

func TestTakingTurnsWithAScript(t *testing.T) {
	eachKind(t, func(t *testing.T, kind, path string) {
		take, free := "mkdir", "rmdir"
		if kind == "file" {
			take, free = testkit.Need(t, "lockfile")+" -r 0", "rm -f"
		}
		script := testkit.Start(t, exec.Command("sh", "-c", fmt.Sprintf(`for i in $(seq 40); do
			until %s "$0" 2>/dev/null; do :; done
			mkdir "$0.witness" && rmdir "$0.witness" || echo overlap
			%s "$0"
		done; echo done`, take, free), path))
		for verdict := testkit.Go(script.Line); ; time.Sleep(100 * time.Microsecond) {
			require.NoError(t, job.Run(t.Context(), kinds[kind](path), func(context.Context) error {
				assert.True(t, testkit.Alone(path+".witness"))
				return nil
			}, job.Wait(job.Forever)).Err)
			if len(verdict) > 0 {
				require.Equal(t, "done", <-verdict)
				return
			}
		}
	})
}

// What marks a lock as ours is a format that every release must keep.
func TestMarkers(t *testing.T) {
	path := testkit.Path(t)
	require.NoError(t, job.Run(t.Context(), dotlock.File(path), func(context.Context) error {
		assert.Equal(t, "0\njoblock\n", testkit.Read(t, path))
		assert.Len(t, testkit.Must(os.ReadDir(filepath.Dir(path))), 1)
		return nil
	}).Err)
	testkit.Write(t, path, "0\njoblock\n")
	require.NoError(t, outcome(t, job.Succeeded, dotlock.File(path)))

	for mode, want := range map[fs.FileMode]job.Outcome{0o755 | fs.ModeSticky: job.Succeeded, 0o777 | fs.ModeSticky: job.Skipped} {
		path := testkit.Path(t)
		foreign(t, "dir", path, 0)
		require.NoError(t, os.Chmod(path, mode))
		_ = outcome(t, want, dotlock.Dir(path))
	}
}

func TestTTL(t *testing.T) {
	eachKind(t, func(t *testing.T, kind, path string) {
		lock := kinds[kind](path, dotlock.TTL(time.Minute), nil)
		foreign(t, kind, path, 50*time.Second)
		var busy *job.BusyError
		require.ErrorAs(t, outcome(t, job.Skipped, lock, job.Overdue(time.Hour)), &busy)
		assert.Equal(t, testkit.Must(os.Stat(path)).ModTime(), busy.Since)
		assert.ErrorIs(t, outcome(t, job.Stuck, lock, job.Overdue(30*time.Second)), joblock.ErrBusy)

		backdate(t, path, -time.Hour)
		assert.ErrorIs(t, outcome(t, job.Skipped, lock), joblock.ErrBusy, "a time in the future")
		backdate(t, path, 1000*time.Hour)
		assert.ErrorIs(t, outcome(t, job.Skipped, kinds[kind](path)), joblock.ErrBusy, "no TTL")
		backdate(t, path, time.Minute-50*time.Millisecond)
		assert.NoError(t, outcome(t, job.Succeeded, lock, job.Wait(testkit.Patience)))
		nothingLeft(t, path)
	})
}

func TestTTLOfALockDatedInTheFuturePasses(t *testing.T) {
	eachKind(t, func(t *testing.T, kind, path string) {
		const ttl = 200 * time.Millisecond
		start := time.Now()
		foreign(t, kind, path, -24*time.Hour)
		assert.NoError(t, outcome(t, job.Succeeded, kinds[kind](path, dotlock.TTL(ttl)), job.Wait(testkit.Patience)))
		assert.Greater(t, time.Since(start), ttl-20*time.Millisecond, "less a tick of the file system's clock")
		nothingLeft(t, path)
	})
}

func TestConforms(t *testing.T) {
	for kind, lock := range kinds {
		t.Run(kind, func(t *testing.T) {
			locktest.Conform(t, func(t *testing.T) job.Locker { return lock(testkit.Path(t)) })
		})
	}
}

func TestWaitsRunOnTheFakeClock(t *testing.T) {
	eachKind(t, func(t *testing.T, kind, path string) {
		synctest.Test(t, func(t *testing.T) {
			lock, start := kinds[kind](path), time.Now()
			go job.Run(t.Context(), lock, func(context.Context) error { time.Sleep(time.Minute); return nil })
			synctest.Wait()
			assert.ErrorIs(t, outcome(t, job.Skipped, lock, job.Wait(40*time.Second)), context.DeadlineExceeded)
			assert.Equal(t, 40*time.Second, time.Since(start))
			assert.NoError(t, outcome(t, job.Succeeded, lock, job.Wait(job.Forever)))
			assert.WithinDuration(t, start.Add(time.Minute), time.Now(), time.Second)
		})
	})
}

func TestLiveHolderIsNeverRobbed(t *testing.T) {
	eachKind(t, func(t *testing.T, kind, path string) {
		holder := testkit.Start(t, testkit.Self("hold", kind, path)).Expect("held")
		started := time.Now()
		backdate(t, path, time.Hour)
		testkit.Until(t, "the holder touches its lock", func() bool { return time.Since(testkit.Must(os.Stat(path)).ModTime()) < time.Minute })
		if kind == "file" {
			assert.Error(t, exec.Command(testkit.Need(t, "lockfile"), "-r", "0", "-l", "60", "-s", "0", path).Run())
		}
		var busy *job.BusyError
		if !sys.Linux {
			require.ErrorAs(t, outcome(t, job.Skipped, kinds[kind](path), job.Overdue(time.Hour)), &busy)
			assert.Zero(t, busy.Since, "a touch is not its start")
			assert.Error(t, busy.SinceErr)
		} else {
			require.ErrorAs(t, outcome(t, job.Stuck, kinds[kind](path), job.Overdue(time.Since(started))), &busy, "touching does not hide its age")
			assert.Contains(t, busy.Holder, fmt.Sprint("pid ", holder.PID()))
		}

		require.NoError(t, holder.Process.Signal(unix.SIGSTOP))
		backdate(t, path, time.Hour)
		assert.ErrorIs(t, outcome(t, job.Skipped, kinds[kind](path, dotlock.TTL(1))), joblock.ErrBusy)
		require.NoError(t, holder.Process.Signal(unix.SIGCONT))
		holder.Finish()
		nothingLeft(t, path)
	})
}

func TestDeadHolderIsTakenOverOnceItsCommandHasEnded(t *testing.T) {
	eachKind(t, func(t *testing.T, kind, path string) {
		holder := testkit.Start(t, testkit.Self("hold", kind, path)).Expect("held")
		holder.Kill()
		assert.ErrorIs(t, outcome(t, job.Skipped, kinds[kind](path, dotlock.TTL(1))), joblock.ErrBusy)
		holder.Hangup()
		assert.NoError(t, outcome(t, job.Succeeded, kinds[kind](path), job.Wait(testkit.Patience)))
		nothingLeft(t, path)
	})
}

func TestRaceForAStaleLock(t *testing.T) {
	eachKind(t, func(t *testing.T, kind, path string) {
		racers := make([]*testkit.Process, 8)
		for i := range racers {
			racers[i] = testkit.Start(t, testkit.Self("race", kind, path))
		}
		for round := range 1000 {
			foreign(t, kind, path, time.Hour)
			for _, p := range racers {
				p.Say("go")
			}
			ends := map[string]int{}
			for _, p := range racers {
				ends[p.Line()]++
			}
			require.Equal(t, map[string]int{"won": 1, "skipped": 7}, ends, "round %d", round)
			for _, p := range racers {
				p.Say("let go")
				p.Expect("done")
			}
		}
		nothingLeft(t, path)
	})
}

func TestPropertyLockFilesAsScriptsWriteThem(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	path := testkit.Path(t)
	lock := dotlock.File(path, dotlock.TTL(time.Minute))
	for range 100 {
		content := pick("", " ", "      ", "\t") + pick("", "0", "1", "4194304", "0000012345") + pick("", "\n", "\r\n", "  \n\n", "\x00")
		testkit.Write(t, path, content)
		require.ErrorIs(t, outcome(t, job.Skipped, lock), joblock.ErrBusy, "%q", content)
		backdate(t, path, time.Hour)
		require.NoError(t, outcome(t, job.Succeeded, lock), "%q", content)
	}

	foreign(t, "dir", path, 0)
	testkit.Write(t, path+"/pid", "4321\r\n")
	require.ErrorIs(t, outcome(t, job.Skipped, dotlock.Dir(path, dotlock.TTL(time.Minute))), joblock.ErrBusy)
	backdate(t, path, time.Hour)
	require.NoError(t, outcome(t, job.Succeeded, dotlock.Dir(path, dotlock.TTL(time.Minute))))
	nothingLeft(t, path)
}

func TestWhatIsNoLockStaysWhole(t *testing.T) {
	listing := func(dir string) string {
		_, out := testkit.Run(t, exec.Command("find", dir, "-printf", `%p %y %s %T@\n`))
		return out
	}
	for setup, only := range map[string]string{
		"echo id,name >$0": "", "printf '1\\n2\\n' >$0": "", "echo 0 joblock x >$0": "", "echo joblock >$0": "", "printf %0300d 1 >$0": "",
		"truncate -s 10G $0": "", "mkfifo $0": "", "ln -s nowhere $0": "", "mkdir $0.d; ln -s $0.d $0": "", "mkdir $0": "file", ": >$0": "dir",
		"mkdir $0; : >$0/data": "", "mkdir -p $0/pid": "", "mkdir $0; seq 999 >$0/pid": "", "mkdir -m 1755 $0; : >$0/pid; : >$0/data": "",
	} {
		for kind, lock := range kinds {
			for _, when := range []string{"now", "1 year ago"} {
				if only != "" && only != kind {
					continue
				}
				path := testkit.Path(t)
				require.NoError(t, exec.Command("sh", "-ec", setup+`; touch -h -d "$1" $0`, path, when).Run())
				before := listing(filepath.Dir(path))
				err := outcome(t, job.LockFailed, lock(path, dotlock.TTL(time.Minute)), job.Wait(job.Forever))
				assert.ErrorContains(t, err, path+": this is", setup)
				assert.Equal(t, before, listing(filepath.Dir(path)), setup)
			}
		}
	}
}

func TestJobThatFillsItsLockDirectory(t *testing.T) {
	path := testkit.Path(t)
	r := job.Run(t.Context(), dotlock.Dir(path), job.Command(exec.Command("touch", path+"/pid", path+"/data")))
	assert.ErrorContains(t, r.ReleaseErr, "files in it")
	assert.Len(t, testkit.Must(os.ReadDir(path)), 2)
}

func TestLockTakenAwayIsLostAndLeftToItsNewHolder(t *testing.T) {
	eachKind(t, func(t *testing.T, kind, path string) {
		for _, waits := range []bool{false, true} {
			r := job.Run(t.Context(), kinds[kind](path), func(ctx context.Context) error {
				require.NoError(t, os.Remove(path))
				foreign(t, kind, path, 0)
				if waits {
					<-ctx.Done()
				}
				return nil
			})
			assert.Equal(t, job.Lost, r.Outcome)
			assert.ErrorIs(t, r.Err, joblock.ErrLost)
			require.NoError(t, os.Remove(path))
		}
	})
}

func TestMistakesAreNamed(t *testing.T) {
	eachKind(t, func(t *testing.T, kind, path string) {
		assert.ErrorContains(t, outcome(t, job.LockFailed, kinds[kind](path, dotlock.TTL(-1))), "negative")
		assert.ErrorContains(t, outcome(t, job.LockFailed, kinds[kind]("")), "empty")
		assert.ErrorContains(t, outcome(t, job.LockFailed, kinds[kind](path+"/job.lock")), "create the directory "+path)
		nothingLeft(t, path)

		foreign(t, kind, path, 0)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		assert.Equal(t, job.Canceled, job.Run(ctx, kinds[kind](path), nothing, job.Wait(job.Forever)).Outcome)
	})
}

func TestRivalsBriefFlockOnANewLockLeavesNoOrphan(t *testing.T) {
	path := testkit.Path(t)
	var (
		rival  *os.File
		flocks int
		held   job.Held
		err    error
	)
	// The rival has the flock during the taker's first call for it.
	testkit.Intercept(t, func(call testkit.Call) unix.Errno {
		if call.Name != "flock" {
			return 0
		}
		if flocks++; flocks == 1 {
			rival = testkit.Must(os.Open(path))
			testkit.Check(unix.Flock(int(rival.Fd()), unix.LOCK_EX))
		} else {
			_ = rival.Close()
		}
		return 0
	}, func() { held, err = dotlock.Dir(path).Acquire(t.Context(), 0) })
	require.NoError(t, err)
	require.NoError(t, held.Release(job.Succeeded))
	nothingLeft(t, path)
}

// failCall has the n-th system call of an acquisition fail, and requires that the lock is
// then either taken and released, or refused with that error. It calls look before each
// system call, and reports whether the next n is worth a try.
func failCall(t *testing.T, l job.Locker, n int, errno unix.Errno, look func()) (more bool) {
	t.Helper()
	var (
		held  job.Held
		err   error
		calls int
	)
	testkit.Intercept(t, func(testkit.Call) unix.Errno {
		look()
		if calls++; calls == n {
			return errno
		}
		return 0
	}, func() { held, err = l.Acquire(t.Context(), 0) })
	if err != nil {
		require.ErrorIs(t, err, errno, "call %d", n)
		return true
	}
	require.NoError(t, held.Release(job.Succeeded))
	return calls > n
}

func TestErrorAtEachSystemCallLeavesNoLockOfOurs(t *testing.T) {
	for kind, lock := range kinds {
		t.Run(kind, func(t *testing.T) {
			for victim, more := 1, true; more; victim++ {
				path := testkit.Path(t)
				foreign(t, kind, path, time.Hour)
				checkLeaks := testkit.NoLeaks(t)
				more = failCall(t, lock(path, dotlock.TTL(time.Minute)), victim, unix.EIO, func() {})
				require.NoError(t, outcome(t, job.Succeeded, lock(path, dotlock.TTL(time.Minute))), "call %d", victim)
				nothingLeft(t, path)
				checkLeaks()
			}
		})
	}
}

// A kill would leave an unmarked file for a script's, which blocks for ever without a TTL.
func TestShortageNeverPutsAnUnmarkedFileAtThePath(t *testing.T) {
	if !sys.Linux {
		t.Skip("only Linux can mark a file before it has a name")
	}
	for _, shortage := range []unix.Errno{unix.EMFILE, unix.ENFILE, unix.ENOMEM, unix.ENOSPC, unix.EDQUOT, unix.ENOLCK} {
		for victim, more := 1, true; more; victim++ {
			path := testkit.Path(t)
			more = failCall(t, dotlock.File(path), victim, shortage, func() {
				if info, err := os.Stat(path); err == nil {
					assert.NotZero(t, info.Size(), "after %v at call %d", shortage, victim)
				}
			})
			nothingLeft(t, path)
		}
	}
}
