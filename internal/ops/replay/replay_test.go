package replay

import (
	"slices"
	"testing"
	"time"

	"github.com/tracefold/tracefold/internal/rules/pricing"
)

func TestSpellingsOfARequestShareAReplay(t *testing.T) {
	id := replayID("p", Period{"2025-01-31", "2h"})
	if same := replayID("p", Period{"2025-01-31 01:00 +01:00", "120m ago"}); same != id {
		t.Errorf("the ids are %s and %s", id, same)
	}
	for _, other := range []string{
		replayID("q", Period{"2025-01-31", "2h"}),
		replayID("p", Period{"2025-01-31", "3h"}),
		replayID("p", Period{"2025-01-30", "2h"}),
	} {
		if other == id {
			t.Errorf("another request has the id %s too", id)
		}
	}
}

func TestAModelStandsForTheCallsThatItPricedOrWouldPrice(t *testing.T) {
	day := func(n int) time.Time { return time.Date(2025, 1, n, 0, 0, 0, 0, time.UTC) }
	book := pricing.NewBook(nil, []pricing.Model{
		{ID: "m1", ProjectID: "p", Name: "House", Pattern: "^house-", StartDate: new(day(10))},
		{ID: "m2", ProjectID: "p", Name: "Future", Pattern: "^house-", StartDate: new(day(25))},
	})
	used := []usedModel{{Name: "house-1"}, {Name: "renamed", ModelID: "m1"}, {Name: "Other", ModelID: "deleted"}}
	padded := " house "
	for wanted, want := range map[string][]text{
		padded: {{"house-1"}, {"m1"}}, "m1": {{"house-1"}, {"m1"}}, "Future": nil, "other": {{"Other"}},
		"deleted": {{"deleted"}}, "absent": nil,
	} {
		got := choose(book, "p", wanted, used, window{from: day(1), to: day(20)})
		if !slices.Equal(slices.Concat(got.names, got.ids), want) {
			t.Errorf("%q chooses %+v, want %v", wanted, got, want)
		}
	}
}
