package main

import (
	"context"
	"time"
)

const (
	ackP99              = "acknowledgement p99"
	shareOfDirect       = "stored, as a share of the direct insert"
	cpuAgainstDirect    = "pipeline CPU against the direct insert's"
	allCPUAgainstDirect = "pipeline and ClickHouse CPU against the direct insert's"
)

// burst is a fixed number of spans sent to a fresh installation. Its usage lasts until all are stored.
type burst struct {
	usage
	spans    int
	acks     *timings
	accepted time.Duration
}

// burst calls send, and waits until stored has a row for each span.
func (inst *installation) burst(
	ctx context.Context, stored string, send func(context.Context) error,
) (b burst, err error) {
	b.usage, err = inst.measure(func() error {
		began := time.Now()
		if err := send(ctx); err != nil {
			return err
		}
		b.accepted = time.Since(began)
		return inst.await(ctx, stored, inst.spans())
	})
	b.spans = inst.spans()
	b.acks = new(timings)
	for _, t := range inst.tenants {
		b.acks.all = append(b.acks.all, t.acks.all...)
	}
	return b, err
}

// atFullRate returns what sends so many requests as fast as the API takes them.
func atFullRate(requests int, send func(ctx context.Context, n int) error) func(context.Context) error {
	return func(ctx context.Context) error { return each(ctx, requests, burstSenders, send) }
}

func (b burst) rate() float64 { return perSecond(b.spans, b.took) }

func (b burst) report(f *figures) {
	spans := b.spans
	f.add("sent", "spans", float64(spans))
	f.add("accepted", "spans/s", perSecond(spans, b.accepted))
	f.add("stored", "spans/s", b.rate())
	f.add("acknowledgement p50", "ms", b.acks.millis(50))
	f.add(ackP99, "ms", b.acks.millis(99))
	f.add("pipeline CPU", "µs/span", microsEach(b.pipeline.cpu, spans))
	f.add("ClickHouse CPU", "µs/span", microsEach(b.database.cpu, spans))
	f.add("generator CPU", "µs/span", microsEach(b.generator.cpu, spans))
	f.add("pipeline peak RSS", "MB", b.pipeline.peakMB)
	f.add("ClickHouse peak RSS", "MB", b.database.peakMB)
}

// compare inserts the burst's rows again directly, and reports the ratios.
func (b burst) compare(ctx context.Context, inst *installation, f *figures) error {
	direct, err := inst.insertDirectly(ctx)
	if err != nil {
		return err
	}
	rate := perSecond(b.spans, direct.took)
	f.add("direct insert", "spans/s", rate)
	f.add("direct insert's ClickHouse CPU", "µs/span", microsEach(direct.database.cpu, b.spans))
	f.add(shareOfDirect, "%", 100*ratio(b.rate(), rate))
	f.add(cpuAgainstDirect, "times", ratio(b.pipeline.cpu.Seconds(), direct.database.cpu.Seconds()))
	f.add(allCPUAgainstDirect, "times", ratio(b.cpu().Seconds(), direct.database.cpu.Seconds()))
	return inst.verify(ctx, inst.tenants...)
}
