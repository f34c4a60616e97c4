package dotlock

import (
	"context"
	"os"
	"time"

	"github.com/joblock/joblock/internal/fscheck"
	"github.com/joblock/joblock/internal/lockpath"
	"github.com/joblock/joblock/internal/wait"
)

// A pacer spaces the attempts of one wait for the lock at path.
type pacer struct {
	path string

	watch           wait.Watch
	started, served bool // served is fscheck.Served, once started
}

// pause returns when it is time for another attempt, or with ctx's error. Where
// the system has events, that is as soon as the lock is removed, and at least
// twice a second to notice a holder's death or the end of a TTL.
func (p *pacer) pause(ctx context.Context) error {
	if !p.started {
		p.started, p.served = true, fscheck.Served(lockpath.Parent(p.path))
	}
	if p.served {
		return p.pollServer(ctx)
	}
	_, err := p.watch.Sleep(ctx, wait.Removed(p.path))
	return err
}

// pollServer returns once the lock has gone, or has missed a touch. An attempt
// costs a file server dozens of requests, and this look only a few.
func (p *pacer) pollServer(ctx context.Context) error {
	var touched time.Time
	for quietSince := time.Now(); time.Since(quietSince) < 2*touchEvery; {
		if _, err := p.watch.Sleep(ctx, wait.Interest{}); err != nil {
			return err
		}
		fscheck.Revalidate(p.path)
		info, err := os.Lstat(p.path)
		if err != nil {
			break // the attempt finds out what that means
		}
		if !info.ModTime().Equal(touched) {
			touched, quietSince = info.ModTime(), time.Now()
		}
	}
	return ctx.Err()
}

func (p *pacer) stop() { p.watch.Stop() }
