//go:build !quick

package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/tracefold/tracefold/internal/rules/entity"
)

func TestALargeTraceTakesItsLateRootAndIsDeletedWhole(t *testing.T) {
	onOwnUp(t, []string{"--root-wait", "0"}, func(t *testing.T, c *tenant) {
		const calls = entity.MaxSmallTraceSpans + 200
		call := func(id, parent string, tokens int) span {
			return span{trace: traceID(1), id: id, parent: parent, attributes: obj{
				"gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": tokens,
			}}
		}
		root := call(spanID(1), "", 5*calls)
		root.attributes["user.id"] = "ann"
		var children []span
		for n := range calls {
			children = append(children, call(spanID(2+n), root.id, 5))
		}
		const totals = `SELECT count(), countIf(user_id = 'ann'), sum(usage_details['input'])
			FROM events_core WHERE $mine`
		c.sendSpans(children[:calls/2]...)
		c.settle(t)
		c.sendSpans(children[calls/2:]...)
		c.settle(t)
		c.sendSpans(children[0], root)
		c.awaitRows(totals, fmt.Sprintf("%d|%[1]d|%d", calls+1, 5*calls))
		c.wantRows("SELECT DISTINCT kind FROM tracefold_summaries WHERE $mine", "calls", "head", "spans")

		c.do(http.MethodDelete, "/api/public/traces", obj{"traceIds": []string{traceID(1)}}).expect(http.StatusOK)
		c.awaitRows("SELECT count() FROM tracefold_summaries WHERE $mine", "0")
	})
}
