package unpriced

import (
	"testing"
	"time"
)

func TestPeriodFollowsWhatASurveyCanRead(t *testing.T) {
	const day = 24 * time.Hour
	const codeUnknownTable = 60
	for _, c := range []struct {
		period, took time.Duration
		code         int
		want         time.Duration
	}{
		{4 * day, time.Minute, codeTimeoutExceeded, 2 * day},
		{time.Hour, time.Second, codeMemoryLimitExceeded, time.Hour},
		{day, time.Second, codeUnknownTable, day},
		{day, 30 * time.Second, 0, day},
		{day, time.Second, 0, 2 * day},
		{4 * day, time.Second, 0, 7 * day},
	} {
		got := nextPeriod(c.period, c.took, c.code)
		if got != c.want {
			t.Errorf("%+v gives %v", c, got)
		}
	}
}
