//go:build !quick

package clickhouse_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/testenv"
)

// benchEvents makes 10,000 generations of about 2 KB.
func benchEvents() []*row.Event {
	random := rand.New(rand.NewPCG(1, 2))
	words := rand.NewZipf(random, 1.1, 2, 20_000)
	prose := func(size int) string {
		var b strings.Builder
		for b.Len() < size {
			fmt.Fprintf(&b, "w%x ", words.Uint64()*7919)
		}
		return b.String()
	}
	now := row.TimeOf(time.Now())
	events := make([]*row.Event, 10_000)
	for i := range events {
		usage := row.Map[uint64]{{Key: "input", Value: 300}, {Key: "output", Value: 100}, {Key: "total", Value: 400}}
		events[i] = &row.Event{
			ProjectID: "project",
			TraceID:   fmt.Sprintf("%032x", random.Uint64()),
			SpanID:    fmt.Sprintf("%016x", random.Uint64()),
			StartTime: now, EndTime: &now, Name: "chat", Type: "GENERATION", Environment: "default", Level: "DEFAULT",
			Source:            "otel",
			ProvidedModelName: "gpt-4o", Input: prose(1100), Output: prose(500),
			MetadataNames: []string{"region", "note"}, MetadataValues: []string{"eu", prose(100)},
			Usage: row.Usage{
				ProvidedUsageDetails: usage,
				UsageDetails:         usage,
				CostDetails:          row.Map[row.Money]{{Key: "input", Value: 1e9}},
			},
		}
	}
	return events
}

func ownCPU(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func BenchmarkEncode(b *testing.B) {
	events := benchEvents()
	b.ReportAllocs()
	for b.Loop() {
		must(b, clickhouse.Encode(events))
	}
	b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*len(events)), "µs/row")
}

func BenchmarkInsert(b *testing.B) {
	events := benchEvents()
	for _, protocol := range []string{"http", "native"} {
		b.Run(protocol, func(b *testing.B) {
			server := testenv.ClickHouse(b)
			c := server.Open(b)
			if protocol == "native" {
				c = testenv.OpenClickHouse(b, server.Native)
			}
			must(b, clickhouse.Insert(b.Context(), c, row.EventsFull, events))
			b.ReportAllocs()
			before := ownCPU(b)
			for b.Loop() {
				must(b, clickhouse.Insert(b.Context(), c, row.EventsFull, events))
			}
			b.ReportMetric(float64((ownCPU(b)-before).Microseconds())/float64(b.N*len(events)), "client-µs/row")
		})
	}
}
