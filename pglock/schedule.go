package pglock

import (
	"errors"
	"fmt"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"
)

// earliness is how far ahead of the server a host's clock may be, and still have
// its run count for the time that it fired for.
const earliness = 10 * time.Second

// schedule is a crontab expression.
type schedule struct {
	text string
	spec cron.SpecSchedule
}

func parseSchedule(text string) (*schedule, error) {
	s := &schedule{text: strings.Join(strings.Fields(text), " ")}
	parser := cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.DowOrDom)
	parsed, err := parser.Parse(s.text)
	if spec, ok := parsed.(*cron.SpecSchedule); ok && err == nil {
		if s.spec = *spec; s.latest(time.Now()).IsZero() {
			err = errors.New("no date matches it")
		}
	} else if err == nil {
		err = errors.New("it names no fixed times")
	}
	if err != nil {
		return nil, fmt.Errorf("bad cron expression %.100q: %w", s.text, err)
	}
	return s, nil
}

// latest returns the last scheduled time that is not after t, or zero.
//
// It goes back through the zone's offsets one at a time, to treat a change of
// the clocks as cron(8) does: a time that comes twice is two times, and those
// that are left out all happen at the change.
func (s *schedule) latest(t time.Time) time.Time {
	for {
		t = t.In(s.spec.Location)
		change, _ := t.ZoneBounds()
		_, offset := t.Zone()
		fixed := s.spec
		fixed.Location = time.FixedZone("", offset)
		found := fixed.Prev(t.Truncate(time.Second).Add(time.Second))
		if found.IsZero() || !found.Before(change) {
			return found
		}
		t = change.Add(-time.Second)
		if _, earlier := t.Zone(); change.Sub(found) <= time.Duration(offset-earlier)*time.Second {
			return change
		}
	}
}
