package wait

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/joblock/joblock/internal/sys"
	"github.com/joblock/joblock/internal/testing/testkit"
)

// This pins what the package assumes of the runtime.
func TestBubbleIsRecognized(t *testing.T) {
	assert.False(t, inBubble())
	synctest.Test(t, func(t *testing.T) { assert.True(t, inBubble()) })
}

func key(file uint64) Key { return Key{ID: sys.ID{Ino: file}} }

func TestOneGoroutineIsAtTheFrontOfEachQueue(t *testing.T) {
	var first, second, elsewhere, shared Place
	require.True(t, first.Join(key(1)))
	assert.False(t, second.Join(key(1)))
	assert.True(t, elsewhere.Join(key(2)))
	assert.True(t, shared.Join(Key{ID: key(1).ID, Kind: sys.Kind{Shared: true}}))
	assert.True(t, first.Join(key(1)), "joining again changes nothing")

	advanced := testkit.Go(func() error { return second.Advance(t.Context()) })
	assert.False(t, first.Join(key(2)), "moving to another queue gives up the front")
	require.NoError(t, testkit.Receive(t, advanced))
	assert.True(t, second.Join(key(1)))

	for _, p := range []*Place{&first, &second, &elsewhere, &shared, new(Place)} {
		p.Leave()
	}
	assert.Empty(t, queues)
}

// Whichever of its turn and its cancellation comes first, a waiter hands the front on.
func TestCancelledWaiterHandsTheFrontOn(t *testing.T) {
	for range 200 {
		var first, second, third Place
		first.Join(key(1))
		second.Join(key(1))
		third.Join(key(1))
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		first.Leave()
		require.ErrorIs(t, second.Advance(ctx), context.Canceled)
		second.Leave()
		require.NoError(t, testkit.Receive(t, testkit.Go(func() error { return third.Advance(t.Context()) })))
		third.Leave()
	}
	assert.Empty(t, queues)
}
