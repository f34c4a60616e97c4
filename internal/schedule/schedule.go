// Package schedule knows the times that a crontab expression or an interval names,
// which are called slots.
package schedule

import (
	"errors"
	"fmt"
	"time"
)

// MostEarliness is how far ahead of the server a host's clock may be, and still
// have its start count for the time that it fired for.
const MostEarliness = 10 * time.Second

// Slots says which scheduled time a start is for.
type Slots interface {
	// At returns the slot of a start at the server's time now, and how long
	// before that slot a start already counts for it.
	At(now time.Time) (slot time.Time, earliness time.Duration)
}

// Recurring is the slots of a schedule, as opposed to a [Fixed] one.
type Recurring interface {
	Slots

	// Latest returns the last slot that is not after t, and Next the first that is.
	Latest(t time.Time) time.Time
	Next(t time.Time) time.Time

	// First returns the first slot that is due for a job that got the schedule at since.
	First(since time.Time) time.Time

	// String is the schedule as [Parse] reads it. Zone names the local time zone if
	// the schedule depends on that, and its name is known.
	String() string
	Zone() string

	// Is reports whether an expression is this schedule, in any spelling or zone.
	Is(expression string) bool
}

// earliness is how early a start may be for a slot that is gap after the last.
func earliness(gap time.Duration) time.Duration { return min(MostEarliness, gap/4) }

// Fixed is the slot that the caller has named.
type Fixed time.Time

// NewFixed returns the one slot t, to the microsecond.
func NewFixed(t time.Time) (Slots, error) {
	t = t.Truncate(time.Microsecond)
	if t.IsZero() {
		return nil, errors.New("the slot is the zero time")
	} else if year := t.UTC().Year(); year < 1 || year > 9999 {
		return nil, fmt.Errorf("the slot is in the year %d, not from 1 to 9999", year)
	}
	return Fixed(t), nil
}

// At returns f, whatever the time.
func (f Fixed) At(time.Time) (time.Time, time.Duration) { return time.Time(f), 0 }

// Interval has a slot at each of its multiples since the Unix epoch.
type Interval time.Duration

// NewInterval returns the slots of an interval of at least a millisecond.
func NewInterval(d time.Duration) (Recurring, error) {
	if d < time.Millisecond {
		return nil, fmt.Errorf("an interval of %v is less than 1ms", d)
	}
	return Interval(d), nil
}

// At is [Slots.At].
func (i Interval) At(now time.Time) (time.Time, time.Duration) {
	early := earliness(time.Duration(i))
	return i.Latest(now.Add(early)), early
}

// Latest is [Recurring.Latest]. Slots are cut to whole microseconds.
func (i Interval) Latest(t time.Time) time.Time { return i.slot(t, 0) }

// Next is [Recurring.Next].
func (i Interval) Next(t time.Time) time.Time { return i.slot(t, 1) }

// slot returns the slot that is so many later than the latest at t.
func (i Interval) slot(t time.Time, later int64) time.Time {
	nanoseconds := t.UnixMicro()*1000 + 999
	if nanoseconds%int64(i) < 0 {
		later-- // the division rounds up before 1970
	}
	return time.Unix(0, (nanoseconds/int64(i)+later)*int64(i)).UTC().Truncate(time.Microsecond)
}

// First is the slot of the period that has begun, since any time in it will do.
func (i Interval) First(since time.Time) time.Time { return i.Latest(since) }

func (i Interval) String() string { return "@every " + time.Duration(i).String() }

// Zone is empty: an interval needs none.
func (Interval) Zone() string { return "" }

// Is is [Recurring.Is].
func (i Interval) Is(expression string) bool {
	other, _ := Parse(expression)
	return other == Recurring(i)
}
