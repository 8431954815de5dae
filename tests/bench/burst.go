package main

import (
	"context"
	"time"

	"github.com/tracefold/tracefold/internal/client/clickhouse"
)

const (
	shareOfDirect    = "stored, as a share of the direct insert"
	cpuAgainstDirect = "pipeline CPU against the direct insert's"
)

// burst is a fixed number of spans sent as fast as the API takes them. Its usage lasts until all are stored.
type burst struct {
	usage
	sender   *tenant
	accepted time.Duration
}

// burst calls send for each request, and waits until stored has a row for each span.
func (inst *installation) burst(
	ctx context.Context, requests int, stored string, send func(ctx context.Context, n int) error,
) (b burst, err error) {
	b.sender = inst.first
	b.usage, err = inst.measure(func() error {
		began := time.Now()
		if err := each(ctx, requests, burstSenders, send); err != nil {
			return err
		}
		b.accepted = time.Since(began)
		return inst.await(ctx, stored, inst.first.spans())
	})
	return b, err
}

func (b burst) rate() float64 { return perSecond(b.sender.spans(), b.took) }

func (b burst) report(f *figures) {
	spans := b.sender.spans()
	f.add("sent", "spans", float64(spans))
	f.add("accepted", "spans/s", perSecond(spans, b.accepted))
	f.add("stored", "spans/s", b.rate())
	f.add("acknowledgement p50", "ms", b.sender.acks.millis(50))
	f.add("acknowledgement p99", "ms", b.sender.acks.millis(99))
	f.add("pipeline CPU", "µs/span", microsEach(b.pipeline.cpu, spans))
	f.add("ClickHouse CPU", "µs/span", microsEach(b.database.cpu, spans))
	f.add("generator CPU", "µs/span", microsEach(b.generator.cpu, spans))
	f.add("pipeline peak RSS", "MB", b.pipeline.peakMB)
	f.add("ClickHouse peak RSS", "MB", b.database.peakMB)
}

// compare inserts the burst's rows again directly, and reports the ratios: against a plain insert, and against one
// that leaves the text indexes to a part's first merge, as the writers do.
func (b burst) compare(ctx context.Context, inst *installation, f *figures) error {
	blocks, err := inst.storedBlocks(ctx)
	if err != nil {
		return err
	}
	ways := []struct{ label, deferred string }{{"", ""}, {"indexes deferred: ", clickhouse.DeferredIndexes}}
	for _, way := range ways {
		direct, err := inst.insertDirectly(ctx, blocks, way.deferred)
		if err != nil {
			return err
		}
		rate := perSecond(b.sender.spans(), direct.took)
		f.add(way.label+"direct insert", "spans/s", rate)
		f.add(way.label+"direct insert's ClickHouse CPU", "µs/span", microsEach(direct.database.cpu, b.sender.spans()))
		f.add(way.label+shareOfDirect, "%", 100*ratio(b.rate(), rate))
		f.add(way.label+cpuAgainstDirect, "times", ratio(b.pipeline.cpu.Seconds(), direct.database.cpu.Seconds()))
	}
	return nil
}
