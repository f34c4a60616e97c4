package main

import (
	"context"
	"time"

	"github.com/robfig/cron/v3"
)

func underRobfig(ctx context.Context, tick func()) error {
	schedule, err := cron.NewParser(cron.Second | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow).Parse(everySecond)
	if err != nil {
		return err
	}
	scheduler := cron.New()
	scheduler.Schedule(earlySchedule{schedule}, cron.FuncJob(tick))
	scheduler.Start()
	<-ctx.Done()
	<-scheduler.Stop().Done()
	return nil
}

// earlySchedule is only for the flag -ahead. A real service calls AddFunc.
type earlySchedule struct{ cron.Schedule }

func (s earlySchedule) Next(t time.Time) time.Time {
	return s.Schedule.Next(t.Add(*ahead)).Add(-*ahead)
}
