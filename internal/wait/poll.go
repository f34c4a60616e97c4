package wait

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"
)

const (
	firstPause   = time.Millisecond
	longestPause = 25 * time.Millisecond
	// pausePerSleeper stretches the longest pause when thousands poll, which
	// bounds the polls per second of the whole process.
	pausePerSleeper = 200 * time.Microsecond
)

var sleepers atomic.Int64

// Backoff paces a polling loop. The zero value is ready.
type Backoff struct{ pause time.Duration }

// Sleep pauses, with jitter, for longer each time. It returns ctx's error if
// that ends first.
func (b *Backoff) Sleep(ctx context.Context) error {
	crowd := time.Duration(sleepers.Add(1)) * pausePerSleeper
	defer sleepers.Add(-1)
	b.pause = min(max(2*b.pause, firstPause, crowd/8), max(longestPause, crowd))

	timer := time.NewTimer(b.pause/2 + rand.N(b.pause/2))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err()
}
