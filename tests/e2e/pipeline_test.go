//go:build !quick

package e2e

import (
	"testing"
	"time"

	"github.com/tracefold/tracefold/internal/client/kafka"
)

func TestEachProtocolTakesItsOwnWay(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		c.sendSpans(span{trace: traceID(1), id: spanID(1), name: "by OTLP"})
		c.sendEvents(
			event("trace-create", 0, obj{"id": "order", "name": "by batch", "timestamp": iso(0)}),
			event("span-create", 0, obj{
				"id": "pack", "traceId": "order", "name": "pack", "startTime": iso(time.Second),
			}),
		)
		c.settle(t)
		for _, table := range eventTables {
			c.wantRows("SELECT span_id, name FROM "+table+" WHERE $mine",
				spanID(1)+"|by OTLP", "t-order|by batch", "pack|pack")
		}
		c.wantRows("SELECT id FROM traces WHERE $mine", "order")
		c.awaitRow("observations WHERE $mine", columns{
			"id": "pack", "start_time": millis(time.Second), "end_time": "NULL",
		})
		c.awaitRow("events_full WHERE $mine AND source = 'otel'", columns{
			"start_time": micros(0), "end_time": micros(time.Second),
		})

		keys := map[string]int{}
		for _, record := range c.records(t, kafka.Names.Pointers) {
			keys[string(record.Key)]++
		}
		for _, id := range []string{traceID(1), "order", "pack"} {
			if got := keys[c.project.ID+"-"+id]; got != 1 {
				t.Errorf("%d pointers have the key of %s, want 1", got, id)
			}
		}
	})
}
