// Package outage paces and bounds the calls to a server that may be away.
package outage

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/joblock/joblock/internal/wait"
)

// ErrUnreachable marks the errors of a server that may pass.
var ErrUnreachable = errors.New("the server cannot be reached")

const (
	// AnswerWithin is how long one call may take.
	AnswerWithin = 5 * time.Second
	// shortOutage is how long a caller that was not asked to wait keeps trying.
	shortOutage = 5 * time.Second
	// LongestPause bounds the pause between tries, which starts at nothing
	// because the usual cause is one dead connection in a pool.
	LongestPause = time.Second
)

// Ask makes one call. No answer in time is [ErrUnreachable].
func Ask[T any](ctx context.Context, within time.Duration, call func(context.Context) (T, error)) (T, error) {
	deadline := time.Now().Add(within)
	limited, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	answer, err := call(limited)
	switch {
	case err == nil:
	case ctx.Err() != nil:
		err = ctx.Err()
	case !time.Now().Before(deadline) || errors.Is(err, context.DeadlineExceeded):
		// Only the text, or this deadline would pass for the caller's own.
		err = lateError(err.Error())
	}
	return answer, err
}

// lateError is the text of the error of a call that took too long.
type lateError string

func (e lateError) Error() string { return "the store did not answer in time (" + string(e) + ")" }
func (lateError) Unwrap() error   { return ErrUnreachable }

// Persist calls try until it reaches the server: through a short outage, and
// through a longer one for as long as patience lasts.
func Persist(ctx context.Context, patience time.Duration, try func() error) error {
	began := time.Now()
	err := try()
	for down := time.Now(); errors.Is(err, ErrUnreachable); {
		if err = try(); !errors.Is(err, ErrUnreachable) {
			break
		}
		lasted := time.Since(down)
		left := max(patience-time.Since(began), shortOutage-lasted)
		if left <= 0 {
			break
		}
		pause := min(10*time.Millisecond+lasted/4, LongestPause)
		if ended := wait.Sleep(ctx, min(left, pause/2+rand.N(pause/2))); ended != nil {
			return fmt.Errorf("%w (%w)", ended, err)
		}
	}
	return err
}

// Get is Ask for a call that is made again through a short outage.
func Get[T any](ctx context.Context, within time.Duration, call func(context.Context) (T, error)) (answer T, err error) {
	err = Persist(ctx, 0, func() error {
		answer, err = Ask(ctx, within, call)
		return err
	})
	return answer, err
}

// Reach calls try as Get would, and goes on until ctx's deadline if it has one.
func Reach(ctx context.Context, try func(context.Context) error) error {
	var patience time.Duration
	if deadline, ok := ctx.Deadline(); ok {
		patience = time.Until(deadline)
	}
	return Persist(ctx, patience, func() error {
		_, err := Ask(ctx, AnswerWithin, func(ctx context.Context) (any, error) { return nil, try(ctx) })
		if errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("%w: %w", ErrUnreachable, err)
		}
		return err
	})
}
