package catalog

import (
	"testing"
	"time"
)

func TestRemovalsAreKeptForAWhileAfterTheFeedIsSwitchedOff(t *testing.T) {
	const day = 24 * time.Hour
	now := time.Now()
	for name, test := range map[string]struct {
		feed Feed
		want bool
	}{
		"never on":                 {Feed{}, false},
		"on":                       {Feed{Encoding: "json", Retention: day}, true},
		"off for six days":         {Feed{Retention: day, OffSince: now.Add(-6 * day)}, true},
		"off for eight days":       {Feed{Retention: day, OffSince: now.Add(-8 * day)}, false},
		"off within its retention": {Feed{Retention: 30 * day, OffSince: now.Add(-8 * day)}, true},
	} {
		if got := test.feed.NeedsRemovals(now); got != test.want {
			t.Errorf("%s: NeedsRemovals is %v", name, got)
		}
	}
}
