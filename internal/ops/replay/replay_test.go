package replay

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/tracefold/tracefold/internal/rules/otlp"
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

func FuzzSpansAsJSON(f *testing.F) {
	export, err := otlp.SplitJSON([]byte(`{"resourceSpans": [{"scopeSpans": [{"spans": [
		{"traceId": "0a", "spanId": "x", "status": {"code": 2},
		"attributes": [{"key": "d", "value": {"doubleValue": "NaN"}}]},
		{"traceId": "0a", "spanId": "0b"}]}]}]}`), 1<<20)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(export.Traces[0].Payload)
	f.Fuzz(func(t *testing.T, payload []byte) {
		spans, _ := otlp.Decode(payload)
		exports, _ := exportsAsJSON(payload, "", false)
		if len(exports) != len(spans) {
			t.Fatalf("%d exports for %d spans", len(exports), len(spans))
		}
		for _, e := range exports {
			if !json.Valid(e.AppendJSON(nil)) {
				t.Errorf("not JSON: %s", e.JSON())
			}
		}
	})
}
