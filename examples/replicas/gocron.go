package main

import (
	"context"
	"time"

	"github.com/go-co-op/gocron/v2"
	"github.com/jonboulle/clockwork"
)

func underGocron(ctx context.Context, tick func()) error {
	scheduler, err := gocron.NewScheduler(gocron.WithClock(earlyClock{clockwork.NewRealClock()}))
	if err != nil {
		return err
	}
	const withSeconds = true
	if _, err := scheduler.NewJob(gocron.CronJob(everySecond, withSeconds), gocron.NewTask(tick)); err != nil {
		return err
	}
	scheduler.Start()
	<-ctx.Done()
	return scheduler.Shutdown()
}

// earlyClock is only for the flag -ahead. A real service keeps gocron's own clock.
type earlyClock struct{ clockwork.Clock }

func (c earlyClock) Now() time.Time { return c.Clock.Now().Add(*ahead) }
