package pglock_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock"
	"github.com/joblock/joblock/internal/testing/testkit"
	"github.com/joblock/joblock/job"
	"github.com/joblock/joblock/pglock"
)

func TestHandoverStepByStep(t *testing.T) {
	url, ctx := database(t), t.Context()
	old, next, operator := open(t, url, "old"), open(t, url, "new"), open(t, url, "laptop")
	succeeds(t, old.Job("job"))
	require.NoError(t, operator.Assign(ctx, "job", "old"))
	assert.ErrorIs(t, outcome(t, job.Skipped, next.Job("job"), job.Wait(time.Hour)), pglock.ErrNotExecutor)

	live := begin(t, old.Job("job"), testkit.Path(t)).running(t)
	waiter := testkit.Go(func() job.Result { return job.Run(ctx, old.Job("job"), nothing, job.Wait(time.Hour)) })
	untilSQL(t, url, countListeners, "1")
	require.NoError(t, operator.Freeze(ctx, "job"))
	assert.ErrorIs(t, outcome(t, job.Skipped, next.Job("job", pglock.Slot(noon))), pglock.ErrNotExecutor)
	assert.ErrorIs(t, operator.Assign(ctx, "job", "new"), joblock.ErrBusy)
	brief, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancel()
	assert.ErrorIs(t, operator.Drain(brief, "job"), context.DeadlineExceeded)

	s := status(t, operator)
	assert.Equal(t, []any{pglock.Frozen, "old", "old", int64(2)}, []any{s.Gate, s.Executor, s.Live.Host, s.Live.Token})
	assert.Equal(t, []any{"new", 1, true}, []any{s.Hosts[0].Name, s.Hosts[0].Refusals, noon.Equal(s.Hosts[0].RefusedSlot)})
	listed := testkit.Must(operator.List(ctx))
	s.Hosts, s.Now = nil, listed[0].Now
	assert.Equal(t, []pglock.Status{s}, listed)

	drained := testkit.Go(func() error { return operator.Drain(ctx, "job") })
	live.succeeds(t)
	require.NoError(t, testkit.Receive(t, drained))
	assert.ErrorIs(t, ended(t, job.Skipped, testkit.Receive(t, waiter)), pglock.ErrNotExecutor, "the gate counts after the wait too")
	require.NoError(t, operator.Assign(ctx, "job", "new"))
	succeeds(t, next.Job("job", pglock.Slot(noon)))
	assert.ErrorIs(t, outcome(t, job.Skipped, old.Job("job")), pglock.ErrNotExecutor)
	require.NoError(t, operator.AssignAny(ctx, "job"))
	succeeds(t, old.Job("job"))

	var steps []string
	for _, step := range testkit.Must(operator.History(ctx, "job", 100)).Steps {
		steps = append(steps, step.Action+" "+step.Detail)
		assert.Regexp(t, `^.+@laptop postgres$`, step.Actor+" "+step.Role)
		assert.WithinDuration(t, time.Now(), step.At, testkit.Patience)
	}
	assert.Equal(t, []string{"assign to any host", "assign to new", "drain ", "freeze ", "assign to old"}, steps)
}

func TestRefusedHostNeverCostsTheExecutorItsRun(t *testing.T) {
	url := database(t)
	executor, other := open(t, url, "executor"), open(t, url, "other")
	succeeds(t, executor.Job("job"))
	require.NoError(t, executor.Assign(t.Context(), "job", "executor"))
	for range 100 {
		refused := testkit.Go(func() job.Result { return job.Run(t.Context(), other.Job("job"), nothing, job.Wait(time.Minute)) })
		succeeds(t, executor.Job("job"))
		require.ErrorIs(t, testkit.Receive(t, refused).Err, pglock.ErrNotExecutor)
	}
}

// Both hosts fire all the time, for the same slots, while the job moves to and fro.
func TestPropertyHandoversUnderLoad(t *testing.T) {
	url, witness := database(t), testkit.Path(t)
	hosts := []string{"a", "b"}
	var (
		group   sync.WaitGroup
		allowed atomic.Value // the one host that may be inside, or ""
		runs    atomic.Int32
	)
	ctx, stop := context.WithCancel(t.Context())
	defer group.Wait()
	defer stop()
	operator := open(t, url, "a")
	succeeds(t, open(t, url, "b").Job("job"))
	succeeds(t, operator.Job("job"))
	require.NoError(t, operator.Freeze(ctx, "job"))
	allowed.Store("")

	for i := range uint64(4) {
		host := hosts[i%2]
		store, random := open(t, url, host), rand.New(rand.NewPCG(5, i))
		group.Go(func() {
			for ctx.Err() == nil {
				slot := time.Now().Truncate(5 * time.Millisecond)
				r := job.Run(ctx, store.Job("job", pglock.Slot(slot)), func(context.Context) error {
					assert.NoError(t, os.Mkdir(fmt.Sprint(witness, slot.UnixMilli()), 0o755), "a slot ran twice")
					assert.True(t, testkit.Alone(witness))
					assert.Equal(t, host, allowed.Load())
					runs.Add(1)
					return nil
				}, job.Wait(time.Duration(random.IntN(2))*20*time.Millisecond))
				assert.Contains(t, []job.Outcome{job.Succeeded, job.Skipped, job.Canceled}, r.Outcome, r.Err)
				time.Sleep(time.Duration(random.IntN(5)) * time.Millisecond)
			}
		})
	}
	for i := range 60 {
		allowed.Store(hosts[i%2])
		before := runs.Load()
		require.NoError(t, operator.Assign(ctx, "job", hosts[i%2]))
		testkit.Until(t, "the new executor runs", func() bool { return runs.Load() > before })
		require.NoError(t, errors.Join(operator.Freeze(ctx, "job"), operator.Drain(ctx, "job")))
	}
	t.Log(runs.Load(), "runs")
}
