package schedule

import (
	"fmt"
	"slices"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"
)

// Cron is a crontab expression. The cron package parses it and searches
// within one offset from UTC; what cron(8) does differently is here.
type Cron struct {
	text string
	zone string // the name of the local zone, if the text names none
	spec cron.SpecSchedule

	// followsClock is set if the minute or the hour starts with *. Such a job
	// gets no special treatment when the clocks change.
	followsClock bool
}

// values returns the set of values of each field, as bits.
func (s *Cron) values() []uint64 {
	return []uint64{s.spec.Second, s.spec.Minute, s.spec.Hour, s.spec.Dom, s.spec.Month, s.spec.Dow}
}

// String returns the expression, with single spaces.
func (s *Cron) String() string { return s.text }

// Zone is [Recurring.Zone].
func (s *Cron) Zone() string { return s.zone }

// Is is [Recurring.Is].
func (s *Cron) Is(expression string) bool {
	if expression == s.text {
		return true
	}
	_, fields := splitZone(strings.Fields(expression))
	parsed, _ := parseWords(append([]string{"TZ=UTC"}, fields...)) // one that we cannot read is another schedule
	other, ok := parsed.(*Cron)
	return ok && slices.Equal(other.values(), s.values()) && other.spec.DowOrDom == s.spec.DowOrDom &&
		slices.Equal(other.spec.DomConstraints, s.spec.DomConstraints)
}

// Latest is [Recurring.Latest].
func (s *Cron) Latest(t time.Time) time.Time { return s.latest(t).In(s.spec.Location) }

// Next is [Recurring.Next]. It looks ever further ahead with latest and then bisects, so
// that only latest has to know what a change of the clocks does to a schedule.
func (s *Cron) Next(t time.Time) time.Time {
	none, slot := t, time.Time{} // the next is later than none, and no later than slot
	for ahead := time.Minute; !slot.After(t); ahead *= 4 {
		if ahead > 4*searchYears*365*24*time.Hour {
			return time.Time{}
		}
		slot = s.latest(t.Add(ahead))
	}
	for {
		before := s.latest(slot.Add(-time.Second))
		if !before.After(t) {
			return slot.In(s.spec.Location)
		}
		middle := none.Add(before.Sub(none) / 2)
		if slot = s.latest(middle); !slot.After(t) {
			none, slot = middle, before
		}
	}
}

// cronsDelay is how long after a slot the start that cron makes for it may come.
const cronsDelay = 5 * time.Minute

// First is the next slot, unless the latest is so recent that cron may be starting it.
func (s *Cron) First(since time.Time) time.Time {
	if slot := s.Latest(since); since.Sub(slot) < cronsDelay {
		return slot
	}
	return s.Next(since)
}

// At is [Slots.At].
func (s *Cron) At(now time.Time) (time.Time, time.Duration) {
	slot := s.latest(now.Add(MostEarliness))
	for {
		before := s.latest(slot.Add(-time.Second))
		if early := earliness(slot.Sub(before)); !now.Before(slot.Add(-early)) {
			return slot.In(s.spec.Location), early
		}
		slot = before
	}
}

// longestClockChange is the change from which cron(8) takes the clock to have
// been corrected, and lets every job follow it.
const longestClockChange = 3 * time.Hour

// latest returns the last scheduled time that is not after t, or zero.
//
// It goes back through the zone's offsets one at a time, to treat a change of the
// clocks as cron(8) does. For a job with a fixed time of day, times that are left
// out happen at the change, and times that come twice happen the first time only.
func (s *Cron) latest(t time.Time) time.Time {
	for {
		t = t.In(s.spec.Location)
		change, _ := t.ZoneBounds()
		_, offset := t.Zone()
		fixed := s.spec
		fixed.Location = time.FixedZone("", offset)
		found := fixed.Prev(t.Truncate(time.Second).Add(time.Second))
		if found.IsZero() || change.IsZero() {
			return found
		}

		t = change.Add(-time.Second)
		_, earlier := t.Zone()
		forward := time.Duration(offset-earlier) * time.Second
		if s.followsClock || forward.Abs() >= longestClockChange {
			forward = 0
		}
		switch {
		case found.Before(change.Add(-forward)): // before the change, or in the repeated time
		case found.Before(change): // in the time that was left out
			return change
		default:
			return found
		}
	}
}

// CheckZone returns an error if an earlier start had this expression, however it was
// spelled, and yet had a slot at a time of day that this one does not name.
func (s *Cron) CheckZone(earlier string, slot time.Time) error {
	if slot.IsZero() || s.namesTimeOfDay(slot) || !s.Is(earlier) {
		return nil
	}
	return fmt.Errorf("the last run read the schedule %q in another time zone, so each zone would have its own runs; "+
		`start the schedule with CRON_TZ= and the same zone everywhere, or, if the zone was changed on purpose, resolve the job as "rezone"`, s.text)
}

func (s *Cron) namesTimeOfDay(t time.Time) bool {
	t = t.In(s.spec.Location)
	change, _ := t.ZoneBounds()
	return t.Equal(change) || s.spec.Hour>>t.Hour()&(s.spec.Minute>>t.Minute())&1 == 1
}
