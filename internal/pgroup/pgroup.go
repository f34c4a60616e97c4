// Package pgroup runs a command together with all that it starts, so that they
// can be stopped as one.
package pgroup

import (
	"context"

	"github.com/joblock/joblock/internal/wait"
)

// Stop asks the group to end, kills it once grace ends, and returns when
// nothing of it runs any more.
func (g *Group) Stop(grace context.Context) {
	g.terminate()
	var backoff wait.Backoff
	for g.running() && backoff.Sleep(grace) == nil {
		continue
	}
	for backoff = (wait.Backoff{}); g.running(); {
		g.kill()
		_ = backoff.Sleep(context.Background())
	}
}
