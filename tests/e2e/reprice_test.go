//go:build !quick

package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/tracefold/tracefold/internal/ops/replay"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

// deleteOwnEvents removes the tenant's raw objects, and no other's.
func (c *tenant) deleteOwnEvents() {
	c.t.Helper()
	objects, prefix := c.objects(c.t)
	for key, err := range objects.List(c.t.Context(), raw.Store{Prefix: prefix}.Folder(raw.Events)) {
		if noError(c.t, err); strings.Contains(key, c.project.ID) {
			noError(c.t, objects.Delete(c.t.Context(), key))
		}
	}
}

func TestRepriceNeedsNoRawEvents(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		call := func(c *tenant, n int, name, model string, start time.Duration, cost obj) {
			body := obj{
				"id":           name + "'\\",
				"traceId":      "t",
				"name":         name,
				"model":        model,
				"startTime":    iso(start),
				"usageDetails": obj{"input": 1000},
			}
			attributes := obj{"gen_ai.request.model": model, "gen_ai.usage.input_tokens": 1000}
			if cost != nil {
				body["costDetails"] = cost
				attributes["langfuse.observation.cost_details"] = `{"total": 7}`
			}
			c.sendEvents(event("generation-create", 0, body))
			c.sendSpans(span{trace: traceID(n / 2), id: spanID(n), name: name, start: start, attributes: attributes})
		}
		other := c.tenant(t)
		call(c, 0, "one", "Cellar-1", 0, nil)
		call(c, 1, "two", "cellar-2", time.Minute, nil)
		call(c, 2, "given", "cellar-1", 0, obj{"total": 7})
		call(c, 3, "late", "cellar-1", time.Hour, nil)
		call(c, 4, "unlisted", "cellar-3", 0, nil)
		call(other, 0, "theirs", "cellar-1", 0, nil)
		c.settle(t)
		c.deleteOwnEvents()
		other.setPrice("cellar", "", 0.005)
		theirs := other.snapshot("is_deleted")
		rest := c.snapshot("event_ts, updated_at, model_id, internal_model_id, cost_details, total_cost, " +
			"usage_pricing_tier_id, usage_pricing_tier_name")
		reprice := func(model string, want int64) {
			t.Helper()
			done := printed[replay.Repriced](c, "reprice", "--project", c.project.ID, "--model", model,
				"--from", iso(0), "--to", iso(time.Hour))
			if done.Spans != want || done.Observations != want {
				t.Errorf("repricing %s reports %+v, want %d of each", model, done, want)
			}
		}

		// A new model has priced no row yet.
		model := c.setPrice("cellar", "", 0.001)
		reprice("Cellar", 3)
		c.wantCosts("one|1", "two|1", "given|7", "late|0", "unlisted|0")

		model = c.setPrice("cellar", model, 0.002)
		reprice("CELLAR-2", 1)
		c.wantCosts("one|1", "two|2", "given|7", "late|0", "unlisted|0")

		c.setPrice("cellar", model, 0.003)
		reprice(model, 1)
		c.wantCosts("one|1", "two|3", "given|7", "late|0", "unlisted|0")
		reprice("it's unknown", 0)
		c.wantSnapshot(rest)
		other.wantSnapshot(theirs)

		c.Run(t, "reprice", "--model", "cellar", "--from", noon.Format(time.DateOnly), "--to", "now")
		c.wantCosts("one|3", "two|3", "given|7", "late|3", "unlisted|0")
		other.wantCosts("theirs|5")
	})
}
