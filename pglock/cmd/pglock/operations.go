package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/joblock/joblock/pglock"
)

// An operation is a command other than run. It returns what to print.
type operation struct {
	arguments int
	do        func(context.Context, *pglock.Store, *invocation) (any, error)
}

var operations = map[string]operation{
	"list": {0, func(ctx context.Context, s *pglock.Store, _ *invocation) (any, error) { return s.List(ctx) }},
	"status": {1, func(ctx context.Context, s *pglock.Store, in *invocation) (any, error) {
		return s.Status(ctx, in.Arg(0))
	}},
	"history": {1, func(ctx context.Context, s *pglock.Store, in *invocation) (any, error) {
		return s.History(ctx, in.Arg(0), in.limit)
	}},
	"freeze": step(1, func(ctx context.Context, s *pglock.Store, in *invocation) error { return s.Freeze(ctx, in.Arg(0)) }),
	"drain": step(1, func(ctx context.Context, s *pglock.Store, in *invocation) error {
		defer narrate(ctx, s, in.Arg(0))()
		return s.Drain(ctx, in.Arg(0))
	}),
	"assign": step(2, func(ctx context.Context, s *pglock.Store, in *invocation) error {
		if in.anyHost {
			return s.AssignAny(ctx, in.Arg(0))
		}
		return s.Assign(ctx, in.Arg(0), in.Arg(1))
	}),
	"handover": step(2, func(ctx context.Context, s *pglock.Store, in *invocation) error {
		defer narrate(ctx, s, in.Arg(0))()
		return s.Handover(ctx, in.Arg(0), in.Arg(1))
	}),
	"resolve": step(2, func(ctx context.Context, s *pglock.Store, in *invocation) error {
		return s.Resolve(ctx, in.Arg(0), pglock.Decision(strings.ToLower(strings.TrimSpace(in.Arg(1)))))
	}),
}

// step is an operation that changes a job, and then shows its status.
func step(arguments int, change func(context.Context, *pglock.Store, *invocation) error) operation {
	return operation{arguments, func(ctx context.Context, s *pglock.Store, in *invocation) (any, error) {
		if err := change(ctx, s, in); err != nil {
			return nil, err
		}
		return s.Status(context.WithoutCancel(ctx), in.Arg(0))
	}}
}

// narrate says on standard error which run is being waited for, until stopped.
func narrate(ctx context.Context, s *pglock.Store, name string) (stop func()) {
	done := make(chan struct{})
	var group sync.WaitGroup
	group.Go(func() {
		var told int64
		for pause := 100 * time.Millisecond; ; pause = time.Second {
			select {
			case <-done:
				return
			case <-time.After(pause):
			}
			if status, err := s.Status(ctx, name); err == nil && status.Live != nil && status.Live.Token != told {
				told = status.Live.Token
				fmt.Fprintf(os.Stderr, "the job is %s; waiting for %s\n", status.Gate, live(status.Live))
			}
		}
	})
	return func() {
		close(done)
		group.Wait()
	}
}
