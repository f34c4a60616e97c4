package ledger

import (
	"errors"
	"fmt"
	"time"
)

// mostEarliness is how far ahead of the server a host's clock may be, and still
// have its start count for the time that it fired for.
const mostEarliness = 10 * time.Second

// slots says which scheduled time a start is for.
type slots interface {
	// at returns the slot of a start at the server's time now, and how long
	// before that slot a start already counts for it.
	at(now time.Time) (slot time.Time, earliness time.Duration)
}

// earliness is how early a start may be for a slot that is gap after the last.
func earliness(gap time.Duration) time.Duration { return min(mostEarliness, gap/4) }

// fixedSlot is the slot that the caller has named.
type fixedSlot time.Time

func newFixedSlot(t time.Time) (slots, error) {
	t = t.Truncate(time.Microsecond)
	if t.IsZero() {
		return nil, errors.New("the slot is the zero time")
	} else if year := t.UTC().Year(); year < 1 || year > 9999 {
		return nil, fmt.Errorf("the slot is in the year %d, not from 1 to 9999", year)
	}
	return fixedSlot(t), nil
}

func (f fixedSlot) at(time.Time) (time.Time, time.Duration) { return time.Time(f), 0 }

// interval has a slot at each of its multiples since the Unix epoch.
type interval time.Duration

func newInterval(d time.Duration) (slots, error) {
	if d < time.Millisecond {
		return nil, fmt.Errorf("an interval of %v is less than 1ms", d)
	}
	return interval(d), nil
}

func (i interval) at(now time.Time) (time.Time, time.Duration) {
	early := earliness(time.Duration(i))
	since := now.Add(early).UnixNano()
	return stored(time.Unix(0, since-since%int64(i))), early
}
