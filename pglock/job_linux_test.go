package pglock_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/pglock"
)

func TestSkipWaitAndStandby(t *testing.T) {
	url, witness := database(t), testkit.Path(t)
	a, b := open(t, url, "a"), open(t, url, "b")
	first := begin(t, a.Job("job"), witness).running(t)

	err := outcome(t, job.Skipped, b.Job("job"), job.Overdue(time.Hour))
	assert.ErrorIs(t, err, joblock.ErrBusy)
	assert.ErrorContains(t, err, fmt.Sprint("run 1 on a, pid ", os.Getpid()))
	assert.ErrorIs(t, outcome(t, job.Stuck, a.Job("job"), job.Overdue(time.Microsecond)), joblock.ErrBusy)
	assert.Equal(t, 75, job.Run(t.Context(), b.Job("job"), nothing, job.Wait(50*time.Millisecond)).ExitCode())
	succeeds(t, b.Job("another job"))

	standby := begin(t, b.Job("job"), witness, job.Wait(job.Forever))
	untilQueued(t, url, 1)
	first.succeeds(t)
	assert.EqualValues(t, 2, testkit.Receive(t, standby.started))
	standby.succeeds(t)
	assert.Equal(t, "0", sql(t, url, countAdvisory))
	_, ok := pglock.Token(t.Context())
	assert.False(t, ok)
}

func TestHostThatComesStraightBackWaitsItsTurn(t *testing.T) {
	url, witness := database(t), testkit.Path(t)
	locks := []job.Locker{open(t, url, "a").Job("job"), open(t, url, "b").Job("job")}
	current := begin(t, locks[0], witness).running(t)
	next := begin(t, locks[1], witness, job.Wait(job.Forever))
	for i := range 10 {
		untilQueued(t, url, 1)
		current.succeeds(t)
		current, next = next, begin(t, locks[i%2], witness, job.Wait(job.Forever))
		current.running(t)
	}
}

func TestHolderAndWaiterUseOneConnectionEach(t *testing.T) {
	url, witness := database(t), testkit.Path(t)
	begin(t, open(t, url, "a").Job("job"), witness).running(t)
	begin(t, open(t, url, "b").Job("job"), witness, job.Wait(job.Forever))
	untilQueued(t, url, 1)
	assert.Equal(t, "2", sql(t, url, `SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pglock' AND datid = `+here))
}

func TestEndedWaitsLeaveNothing(t *testing.T) {
	url := database(t)
	a, b := open(t, url, "a"), open(t, url, "b")
	first := begin(t, a.Job("job"), testkit.Path(t)).running(t)

	ctx, cancel := context.WithCancel(t.Context())
	cancelled := testkit.Go(func() job.Result { return job.Run(ctx, b.Job("job"), nothing, job.Wait(job.Forever)) })
	closed := testkit.Go(func() job.Result { return job.Run(t.Context(), b.Job("job"), nothing, job.Wait(job.Forever)) })
	untilQueued(t, url, 2)
	cancel()
	assert.ErrorIs(t, ended(t, job.Canceled, testkit.Receive(t, cancelled)), context.Canceled)
	require.NoError(t, b.Close())
	assert.ErrorContains(t, ended(t, job.LockFailed, testkit.Receive(t, closed)), "store is closed")
	assert.ErrorContains(t, outcome(t, job.LockFailed, b.Job("job")), "store is closed")
	untilQueued(t, url, 0)
	first.succeeds(t)

	// Wherever a cancellation lands, the job either runs or leaves no row.
	ran := 1
	for i := range 150 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*30*time.Microsecond)
		r := job.Run(ctx, a.Job("job"), func(context.Context) error { ran++; return nil })
		cancel()
		require.Contains(t, []job.Outcome{job.Succeeded, job.Canceled}, r.Outcome, r.Err)
	}
	assert.Equal(t, fmt.Sprint(ran), sql(t, url, `SELECT count(*) FROM joblock.run`))
	assert.Equal(t, "0", sql(t, url, countAdvisory))
}

func TestHostsTakeTurnsWithRisingTokens(t *testing.T) {
	url, witness := database(t), testkit.Path(t)
	var (
		group  sync.WaitGroup
		tokens = make(chan int64, 4*50)
	)
	for host := range 4 {
		lock := open(t, url, fmt.Sprint(host)).Job("job")
		group.Go(func() {
			for range 50 {
				assert.NoError(t, job.Run(t.Context(), lock, func(ctx context.Context) error {
					assert.True(t, testkit.Alone(witness))
					token, _ := pglock.Token(ctx)
					tokens <- token
					return nil
				}, job.Wait(job.Forever)).Err)
			}
		})
	}
	group.Wait()
	require.Len(t, tokens, cap(tokens))
	for want := range int64(cap(tokens)) {
		require.Equal(t, want+1, <-tokens)
	}
}

func TestLiveJobOutlastsItsLease(t *testing.T) {
	url := database(t)
	first := begin(t, open(t, url, "a", pglock.Lease(shortLease)).Job("job"), testkit.Path(t)).running(t)
	outlast(t, open(t, url, "b", pglock.Lease(shortLease)).Job("job", pglock.Repeatable()))
	first.succeeds(t)
}

func TestSlotRunsOnce(t *testing.T) {
	url := database(t)
	a, b := open(t, url, "a"), open(t, url, "b")
	succeeds(t, a.Job("job", pglock.Slot(noon)))
	r := job.Run(t.Context(), b.Job("job", pglock.Slot(noon.In(time.FixedZone("", 3600)))), nothing, job.Wait(time.Hour))
	assert.ErrorIs(t, ended(t, job.Skipped, r), pglock.ErrSlotDone)
	assert.Zero(t, r.ExitCode())

	earlier := pglock.Slot(noon.Add(-time.Hour))
	assert.Equal(t, job.Failed, job.Run(t.Context(), b.Job("job", earlier), func(context.Context) error { return errBoom }).Outcome)
	assert.ErrorIs(t, outcome(t, job.Skipped, a.Job("job", earlier, pglock.Repeatable())), pglock.ErrSlotDone)
	require.NoError(t, a.Resolve(t.Context(), "job", pglock.Retry))

	first := begin(t, a.Job("job", earlier), testkit.Path(t)).running(t)
	second := testkit.Go(func() job.Result { return job.Run(t.Context(), b.Job("job", earlier), nothing, job.Wait(job.Forever)) })
	untilQueued(t, url, 1)
	first.succeeds(t)
	assert.ErrorIs(t, ended(t, job.Skipped, testkit.Receive(t, second)), pglock.ErrSlotDone)
	assert.Equal(t, "0", sql(t, url, countAdvisory))
}

func TestScheduleRunsOnce(t *testing.T) {
	url := database(t)
	a, b := open(t, url, "a"), open(t, url, "b")
	fired := time.Now().UTC().Add(-time.Hour).Truncate(time.Minute)
	spec := fmt.Sprintf("CRON_TZ=UTC %d %d * * *", fired.Minute(), fired.Hour())
	succeeds(t, a.Job("job", pglock.Schedule(spec)))
	assert.ErrorIs(t, outcome(t, job.Skipped, b.Job("job", pglock.Schedule(" "+spec+"\r\n"))), pglock.ErrSlotDone)
	assert.True(t, fired.Equal(status(t, a).Runs[0].Slot))

	sql(t, url, `UPDATE joblock.run SET slot = slot - interval '2 hours'`) // as a host further east has it
	assert.ErrorContains(t, outcome(t, job.LockFailed, b.Job("job", pglock.Schedule(spec))), "CRON_TZ")
}

func TestOldRunsArePrunedAndTheirSlotsStayDone(t *testing.T) {
	url := database(t)
	store := open(t, url, "a")
	future := pglock.Slot(time.Now().AddDate(50, 0, 0))
	succeeds(t, store.Job("job", future))
	sql(t, url, `
		INSERT INTO joblock.run (job_id, token, slot, host, started, expires, state)
		SELECT 1, n, '2026-06-01 12:00Z'::timestamptz + n * interval '1 minute', 'a', now(), now(), 'ok' FROM generate_series(2, 1087) n;
		UPDATE joblock.job SET last_token = 1087;
		INSERT INTO joblock.host (job_id, name, seen) VALUES (1, 'retired', '2020-01-01')`)
	succeeds(t, store.Job("job"))

	assert.Equal(t, "1001", sql(t, url, `SELECT count(*) FROM joblock.run`))
	assert.Len(t, status(t, store).Hosts, 1)
	for _, slot := range []pglock.JobOption{future, pglock.Slot(noon.Add(2 * time.Minute)), pglock.Slot(noon.Add(88 * time.Minute)), pglock.Slot(noon.Add(89 * time.Minute))} {
		assert.ErrorIs(t, outcome(t, job.Skipped, store.Job("job", slot)), pglock.ErrSlotDone)
	}
	succeeds(t, store.Job("job", pglock.Slot(noon.AddDate(0, 0, 1))))
}

func TestNamesAreData(t *testing.T) {
	url := database(t)
	store := open(t, url, "höst'; --")
	names := []string{"'; DROP SCHEMA joblock CASCADE; --", "$1 %s \\", "a\nb", "caf\u00e9", strings.Repeat("я", 256), "日次 レポート"}
	for _, name := range names {
		succeeds(t, store.Job(name, pglock.Slot(noon)))
		require.NoError(t, store.Handover(t.Context(), name, " höst'; --\r\n"))
		assert.ErrorIs(t, outcome(t, job.Skipped, store.Job(" "+name+"\r\n", pglock.Slot(noon))), pglock.ErrSlotDone)
	}
	assert.ErrorIs(t, outcome(t, job.Skipped, store.Job("cafe\u0301", pglock.Slot(noon))), pglock.ErrSlotDone)
	var listed []string
	for _, s := range testkit.Must(store.List(t.Context())) {
		listed = append(listed, s.Name)
	}
	assert.ElementsMatch(t, names, listed)
}

func TestMistakesAreNeverSkips(t *testing.T) {
	store := open(t, database(t), "a")
	for reason, l := range map[string]job.Locker{
		"empty":               store.Job(" "),
		"limit is 512":        store.Job(strings.Repeat("x", 1<<20)),
		"not UTF-8":           store.Job("a\xff"),
		"not UTF-8 text":      store.Job("a\x00"),
		"zero time":           store.Job("job", pglock.Slot(time.Time{})),
		"not both":            store.Job("job", pglock.Slot(noon), pglock.Schedule("@daily")),
		"bad cron expression": store.Job("job", pglock.Schedule("61 * * * *")),
	} {
		assert.ErrorContains(t, outcome(t, job.LockFailed, l), reason)
	}
	assert.Empty(t, testkit.Must(store.List(t.Context())))
}
