package ledger_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/ledger"
	"github.com/joblock/joblock/ledger/driver"
	"github.com/joblock/joblock/ledger/ledgertest"
	"github.com/joblock/joblock/locktest"
)

func init() {
	// hold DIR SLOT runs the job j until its input ends.
	roles["hold"] = func(args []string) {
		var n int
		testkit.Must(fmt.Sscan(args[1], &n))
		result := run(testkit.Must(ledger.Dir(args[0])).Job("j", slot(n)), func(context.Context) error {
			fmt.Println("running")
			testkit.Hear()
			return nil
		})
		testkit.Check(result.Err)
	}
}

func holdInProcess(t *testing.T, dir string, slot int) *testkit.Process {
	t.Helper()
	return testkit.Start(t, testkit.Self("hold", dir, fmt.Sprint(slot))).Expect("running")
}

func TestDirIsABackend(t *testing.T) {
	t.Parallel()
	ledgertest.TestBackend(t, func(t *testing.T) ledgertest.Server {
		dir := testkit.Dir(t)
		return ledgertest.Server{Open: func(t *testing.T) driver.Backend { return ledger.BackendOf(openDir(t, dir)) }}
	})
}

func TestDirConforms(t *testing.T) {
	locktest.Conform(t, func(t *testing.T) job.Locker { return openDir(t, testkit.Dir(t)).Job("j") })
}

func TestLiveRunInAnotherProcess(t *testing.T) {
	dir := testkit.Dir(t)
	store, holder := openDir(t, dir), holdInProcess(t, dir, 1)
	var busy *job.BusyError
	require.ErrorAs(t, run(store.Job("j", slot(2)), succeed).Err, &busy)
	assert.Contains(t, busy.Holder, fmt.Sprint("pid ", holder.PID()))
	assert.Equal(t, job.Stuck, run(store.Job("j"), succeed, job.Overdue(time.Nanosecond)).Outcome)
	assert.ErrorIs(t, store.Forget(t.Context(), "j"), joblock.ErrBusy)
	status := statusOf(t, store)
	assert.Equal(t, []int{holder.PID(), 2}, []int{status.Live.PID, status.Skips})

	waiter := testkit.Go(func() job.Result { return run(store.Job("j", slot(1)), succeed, job.Wait(job.Forever)) })
	drained := testkit.Go(func() error { return store.Drain(t.Context(), "j") })
	holder.Finish()
	assert.ErrorIs(t, testkit.Receive(t, waiter).Err, ledger.ErrSlotDone)
	assert.NoError(t, testkit.Receive(t, drained))
}

func TestKilledRunHoldsUpOnlyItsOwnSlot(t *testing.T) {
	dir := testkit.Dir(t)
	store := openDir(t, dir)
	holdInProcess(t, dir, 1).Kill()
	status := statusOf(t, store)
	assert.Equal(t, []any{ledger.Unknown, true, 1}, []any{status.Runs[0].State, status.Undecided, status.Failures})
	assert.ErrorIs(t, run(store.Job("j", slot(1), ledger.Attempts(5)), succeed).Err, ledger.ErrUnknownOutcome)

	assert.NoError(t, run(store.Job("j", slot(2)), succeed).Err)
	assert.ErrorIs(t, run(store.Job("j", slot(1)), succeed).Err, ledger.ErrUnknownOutcome)
	require.NoError(t, store.Resolve(t.Context(), "j", ledger.Retry))
	assert.NoError(t, run(store.Job("j", slot(1)), succeed).Err)

	holdInProcess(t, dir, 3).Kill()
	assert.NoError(t, run(store.Job("j", slot(3), ledger.Repeatable()), succeed).Err)
	assert.ErrorContains(t, store.Resolve(t.Context(), "j", ledger.Retry), "nothing to resolve")
}

// Starts that will not run and looks at the status both touch the job's files.
func TestOnlyALiveRunMakesAStartSkip(t *testing.T) {
	dir := testkit.Dir(t)
	store, other := openDir(t, dir, ledger.Host("a")), openDir(t, dir, ledger.Host("b"))
	require.NoError(t, run(store.Job("j", slot(1)), succeed).Err)
	require.NoError(t, store.Assign(t.Context(), "j", "a"))
	ctx, stop := context.WithCancel(t.Context())
	looked := testkit.Go(func() bool {
		for ctx.Err() == nil {
			run(other.Job("j"), succeed)
			run(store.Job("j", slot(1)), succeed)
			if status, err := other.Status(t.Context(), "j"); err != nil || status.Failures > 0 {
				return false
			}
		}
		return true
	})
	for n := 2; n < 100; n++ {
		assert.NoError(t, run(store.Job("j", slot(n)), succeed).Err)
	}
	stop()
	assert.True(t, <-looked, "a run that was ending was taken for dead")
}

func TestAnyNameIsOneJobInsideTheDirectory(t *testing.T) {
	dir := filepath.Join(testkit.Dir(t), "ledger")
	store := openDir(t, dir+"/")
	names := []string{"a", "A", "a_", "a.", ".", "..", "../a", "/etc/a", `a\b`, "a.record", "nul", "com1", "-a", "é", "請求", strings.Repeat("\x01", 512), strings.Repeat("x", 511), strings.Repeat("x", 512)}
	for _, name := range names {
		require.NoError(t, run(store.Job(name, slot(1)), succeed).Err)
	}
	assert.ErrorIs(t, run(store.Job(" e\u0301\r\n", slot(1)), succeed).Err, ledger.ErrSlotDone)

	all, err := store.List(t.Context())
	require.NoError(t, err)
	var listed []string
	for _, status := range all {
		listed = append(listed, status.Name)
	}
	assert.Equal(t, slices.Sorted(slices.Values(names)), listed)
	files := testkit.Must(os.ReadDir(dir))
	assert.Len(t, files, 3*len(names))
	for _, file := range files {
		assert.Regexp(t, `^[a-z0-9_+-]{1,100}\.[a-z]+$`, file.Name())
	}
}

func TestSpellingsOfADirectoryAreOneLedger(t *testing.T) {
	dir := filepath.Join(testkit.Dir(t), "new", "ledger")
	require.NoError(t, run(openDir(t, dir+"/.\r\n").Job("j", slot(1)), succeed).Err)
	for _, path := range []string{dir, dir + "//", dir + "/../ledger"} {
		assert.ErrorIs(t, run(openDir(t, path).Job("j", slot(1)), succeed).Err, ledger.ErrSlotDone, path)
	}
}

func TestBadDirectories(t *testing.T) {
	file := testkit.Path(t)
	testkit.Write(t, file, "")
	for _, path := range []string{"", file, filepath.Join(file, "below")} {
		_, err := ledger.Dir(path)
		assert.ErrorContains(t, err, cmp.Or(path, "is empty"))
	}
}

func TestDirUnderSynctest(t *testing.T) {
	dir := testkit.Dir(t)
	synctest.Test(t, func(t *testing.T) {
		daily := openDir(t, dir).Job("j", ledger.Every(24*time.Hour))
		assert.NoError(t, run(daily, succeed).Err)
		assert.ErrorIs(t, run(daily, succeed).Err, ledger.ErrSlotDone)
		time.Sleep(24 * time.Hour)
		assert.NoError(t, run(daily, succeed).Err)
	})
}

// recordAfter returns the record of a job after each start and end of some runs.
func recordAfter(t *testing.T, runs int) (versions [][]byte) {
	dir := testkit.Dir(t)
	store := openDir(t, dir)
	keep := func(context.Context) error {
		versions = append(versions, []byte(testkit.Read(t, filepath.Join(dir, "j.record"))))
		return nil
	}
	for n := 1; n <= runs; n++ {
		require.NoError(t, run(store.Job("j", slot(n)), keep).Err)
		_ = keep(t.Context())
	}
	return versions
}

// withRecord returns a function that replaces the record of the job j in a store.
func withRecord(t *testing.T) (store *ledger.Store, path string, put func([]byte)) {
	dir := testkit.Dir(t)
	path = filepath.Join(dir, "j.record")
	file := testkit.Must(os.Create(path))
	t.Cleanup(func() { _ = file.Close() })
	return openDir(t, dir), path, func(record []byte) {
		testkit.Must(file.WriteAt(record, 0))
		testkit.Check(file.Truncate(int64(len(record))))
	}
}

// A power cut leaves any first or last part of the write that was under way.
func TestPowerCutAtEveryByte(t *testing.T) {
	versions := recordAfter(t, 2)
	store, _, put := withRecord(t)
	for i, want := range []ledger.State{ledger.Unknown, ledger.OK, ledger.Unknown} {
		before, after := versions[i], versions[i+1]
		from, to := bytes.LastIndexByte(before, '\n')+1, bytes.LastIndexByte(after, '\n')+1
		for cut := from + 1; cut < to; cut++ {
			torn := [][]byte{
				slices.Concat(before[:from], after[from:cut]),
				slices.Concat(before[:from], after[from:cut], before[cut:]),
				slices.Concat(before[:cut], after[cut:]),
				slices.Concat(before[:from], make([]byte, cut-from), after[cut:]),
			}
			for _, record := range torn {
				put(record)
				runs := runsOf(t, store)
				require.Len(t, runs, i/2+1)
				require.Equal(t, want, runs[0].State, "write %d, cut at %d", i, cut)
				require.Error(t, run(store.Job("j", slot(len(runs))), succeed).Err)
				if cut%97 == 0 { // the next run writes over the torn line
					require.NoError(t, run(store.Job("j", slot(9)), succeed).Err)
					require.Equal(t, runs, runsOf(t, store)[1:])
				}
			}
		}
	}
}

func TestRecordCutAtEveryByteRunsNoSlotTwice(t *testing.T) {
	whole := recordAfter(t, 3)[5]
	store, path, put := withRecord(t)
	for length := range bytes.LastIndexByte(whole, '\n') + 2 {
		put(whole[:length])
		require.Error(t, run(store.Job("j", slot(3)), succeed).Err, "cut at %d", length)
		if history, err := store.History(t.Context(), "j", 10); err == nil {
			require.Len(t, history.Runs, 3)
		} else {
			require.ErrorContains(t, err, filepath.Base(path)+" is damaged")
		}
		require.Equal(t, string(whole[:length]), testkit.Read(t, path))
	}
}

// Damage at the start of the file is the witness of how far back it is read.
func TestStatusReadsOnlyTheEndOfALongRecord(t *testing.T) {
	const runs = 80
	dir := testkit.Dir(t)
	store, path := openDir(t, dir), filepath.Join(dir, "j.record")
	for range runs {
		run(store.Job("j"), func(ctx context.Context) error {
			fmt.Fprintf(ledger.Output(ctx), "%4000s", "no route to host")
			return errors.New("the upload failed")
		})
	}
	for _, limit := range []int{1, 11, 40, runs} {
		assert.Equal(t, runsOf(t, store)[:limit], testkit.Must(store.History(t.Context(), "j", limit)).Runs)
	}
	require.Len(t, runsOf(t, store), runs)

	testkit.Write(t, path, strings.Replace(testkit.Read(t, path), "running", "runnink", 1))
	assert.Len(t, testkit.Must(store.Status(t.Context(), "j")).Runs, 10)
	_, err := store.History(t.Context(), "j", 1000)
	assert.ErrorContains(t, err, "checksum")
}

func TestDamagedOrNewerRecordIsNamedAndLeftAlone(t *testing.T) {
	whole := string(recordAfter(t, 2)[3])
	store, path, put := withRecord(t)
	require.NoError(t, run(store.Job("other"), succeed).Err)
	last := strings.LastIndex(whole, "succeeded")
	for record, want := range map[string]string{
		"":                "no header",
		"some\ntext\n":    "no header",
		whole + "\nx\n\n": "checksum",
		strings.Replace(whole, "running", "runnink", 1):   "checksum",
		whole[:last] + "x" + whole[last+1:]:               "checksum",
		strings.Replace(whole, `"j"`, `"k"`, 1):           "another job",
		strings.Replace(whole, "record 1", "record 2", 1): "newer release",
	} {
		put([]byte(record))
		result := run(store.Job("j", slot(3)), succeed)
		assert.Equal(t, job.LockFailed, result.Outcome)
		all, listErr := store.List(t.Context())
		assert.Len(t, all, 1)
		for _, err := range []error{result.Err, listErr, store.Freeze(t.Context(), "j"), store.Forget(t.Context(), "j")} {
			assert.ErrorContains(t, err, want)
			assert.ErrorContains(t, err, filepath.Base(path))
		}
		assert.Equal(t, record, testkit.Read(t, path))
	}
}

// What users have stored must open in every later release: never change this file.
func TestRecordOfVersion1Opens(t *testing.T) {
	store, _, put := withRecord(t)
	put([]byte(testkit.Read(t, "testdata/version1.record")))
	history, err := store.History(t.Context(), "j", 10)
	require.NoError(t, err)
	var got []string
	for _, r := range history.Runs {
		got = append(got, fmt.Sprintf("%d %s %s %s %d", r.Token, r.State, r.Outcome, r.Decision, r.Slot.Unix()/60))
	}
	assert.Equal(t, []string{"3 ok succeeded  2", "2 failed failed retry 2", "1 ok succeeded  1"}, got)
	assert.Len(t, history.Steps, 2)
	assert.Equal(t, ledger.Frozen, statusOf(t, store).Gate)
}

// On Windows, the record cannot be replaced while it is open. Elsewhere, a directory
// in the way of the new file has the same effect.
func TestJobRunsWhenItsRecordCannotBeCompacted(t *testing.T) {
	t.Parallel()
	dir := testkit.Dir(t)
	store := openDir(t, dir)
	require.NoError(t, run(store.Job("j", slot(1)), succeed).Err)
	defer testkit.Must(os.Open(filepath.Join(dir, "j.record"))).Close()
	if runtime.GOOS != "windows" {
		require.NoError(t, os.MkdirAll(filepath.Join(dir, "j.record.new", "obstacle"), 0o755))
	}
	for n := 2; n <= 1510; n++ {
		require.NoError(t, run(store.Job("j", slot(n)), succeed).Err)
	}
	assert.Len(t, runsOf(t, store), 1010)
	assert.ErrorIs(t, run(store.Job("j", slot(1)), succeed).Err, ledger.ErrSlotDone)
}

func TestLongListOfHostsIsCut(t *testing.T) {
	dir := testkit.Dir(t)
	store, tally := openDir(t, dir, ledger.Host("here")), filepath.Join(dir, "j.tally")
	require.NoError(t, run(store.Job("j"), succeed).Err)
	var hosts []string
	for i := range 5000 {
		hosts = append(hosts, fmt.Sprintf(`{"name":"pod-%d","seen":"2026-01-01T00:00:00Z","refusals":0}`, i))
	}
	testkit.Write(t, tally, `{"skips":7,"hosts":[`+strings.Join(hosts, ",")+"]}\n")
	require.NoError(t, run(store.Job("j"), succeed).Err)
	status := statusOf(t, store)
	assert.Equal(t, []any{7, driver.HostsKept, "here"}, []any{status.Skips, len(status.Hosts), status.Hosts[0].Name})
	assert.Less(t, len(testkit.Read(t, tally)), 10_000)
}
