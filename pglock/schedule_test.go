package pglock

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSlotOfAFiring(t *testing.T) {
	for _, c := range []struct{ spec, fired, slot string }{
		{"CRON_TZ=UTC */5 * * * *", "2027-01-04T10:05:00Z", "2027-01-04T10:05:00Z"},
		{"CRON_TZ=UTC */5 * * * *", "2027-01-04T10:04:53Z", "2027-01-04T10:05:00Z"}, // an early clock
		{"CRON_TZ=UTC */5 * * * *", "2027-01-04T10:09:40Z", "2027-01-04T10:05:00Z"},
		{"CRON_TZ=UTC\t0  3 * * 7", "2027-01-04T10:00:00Z", "2027-01-03T03:00:00Z"},
		{"CRON_TZ=UTC 0 3 1 * mon", "2027-01-04T10:00:00Z", "2027-01-04T03:00:00Z"}, // either day, as in cron
		{"CRON_TZ=UTC 0 3 1 * mon", "2027-01-02T10:00:00Z", "2027-01-01T03:00:00Z"},
		{"CRON_TZ=Asia/Kathmandu @daily", "2027-01-04T10:00:00Z", "2027-01-04T00:00:00+05:45"},
		{"CRON_TZ=Europe/Oslo 0 0 29 2 *", "2028-02-28T10:00:00Z", "2024-02-29T00:00:00+01:00"},
		// The clocks skip 02:30, and cron runs the job at once.
		{"CRON_TZ=Europe/Oslo 30 2 * * *", "2027-03-28T03:00:01+02:00", "2027-03-28T03:00:00+02:00"},
		{"CRON_TZ=Europe/Oslo 30 2 * * *", "2027-03-28T03:45:00+02:00", "2027-03-28T03:00:00+02:00"},
		{"CRON_TZ=Europe/Oslo 30 1 * * *", "2027-03-28T03:45:00+02:00", "2027-03-28T01:30:00+01:00"},
		// 02:30 comes twice, and so does an hourly job.
		{"CRON_TZ=Europe/Oslo 30 * * * *", "2027-10-31T02:30:00+02:00", "2027-10-31T02:30:00+02:00"},
		{"CRON_TZ=Europe/Oslo 30 * * * *", "2027-10-31T02:10:00+01:00", "2027-10-31T02:30:00+02:00"},
		{"CRON_TZ=Europe/Oslo 30 * * * *", "2027-10-31T02:30:00+01:00", "2027-10-31T02:30:00+01:00"},
	} {
		s, err := parseSchedule(c.spec)
		require.NoError(t, err)
		fired, _ := time.Parse(time.RFC3339, c.fired)
		assert.Equal(t, c.slot, s.latest(fired.Add(earliness)).Format(time.RFC3339), "%+v", c)
	}
}

func TestBadSchedules(t *testing.T) {
	for _, spec := range []string{
		"", "* * * *", "* * * * * *", "0 3 * * * /usr/bin/report", "60 * * * *", "*/0 * * * *", "0 0 30 2 *", "@reboot", "@every 1h", "@manual",
		"CRON_TZ=UTC", "CRON_TZ=Mars/Olympus 0 3 * * *",
	} {
		_, err := parseSchedule(spec)
		assert.ErrorContains(t, err, "bad cron expression", spec)
	}
}

// The slot is what stepping back a minute at a time finds, in any zone.
func TestPropertySlotIsTheLatestMatchingMinute(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 7))
	for range 300 {
		zone := []string{"UTC", "America/New_York", "Australia/Lord_Howe", "Asia/Kolkata"}[random.IntN(4)]
		step, hour, weekday := 1+random.IntN(59), 4+random.IntN(20), random.IntN(7)
		s, err := parseSchedule(fmt.Sprintf("CRON_TZ=%s */%d %d * * %d", zone, step, hour, weekday))
		require.NoError(t, err)
		now := time.Unix(1_800_000_000+random.Int64N(2*365*86400), random.Int64N(1e9)).In(s.spec.Location)
		want := now.Truncate(time.Minute)
		for want.Minute()%step != 0 || want.Hour() != hour || int(want.Weekday()) != weekday {
			want = want.Add(-time.Minute)
		}
		require.Equal(t, want.UTC(), s.latest(now).UTC(), "%s at %v", s.text, now)
		require.True(t, s.latest(want).Equal(want))
	}
}
