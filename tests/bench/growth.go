package main

import (
	"context"
	"time"

	"github.com/tracefold/tracefold/internal/base/row"
)

const (
	// growthRequests are enough to fill the pipeline's buffers, whose size is all that a shorter run would show.
	growthRequests = 2500
	growthFactor   = 10
	growthTenants  = 10

	timeRise   = ": time per span rises"
	memoryRise = ": peak RSS rises"
	// A short load is stored before ClickHouse has built its deferred indexes, and a long one is not. So loads of
	// different lengths are compared once both are settled.
	settledRise = "events: settled CPU per span rises"
)

var growthScenario = scenario{
	name:  "growth",
	about: "OTLP at full rate, and again with ten times the events, stored rows, tenants or spans per trace",
	runs:  1,
	marks: []mark{
		under(settledRise, 1.5),
		under("stored rows"+timeRise, 1.5),
		under("tenants"+timeRise, 1.5),
		under("spans per trace"+timeRise, 1.5),
		under("events"+memoryRise, 1.25),
		under("stored rows"+memoryRise, 1.25),
		under("tenants"+memoryRise, 1.25),
		under("spans per trace"+memoryRise, 1.25),
	},
	run: func(ctx context.Context, b *bench, f *figures) error {
		requests := b.scaled(growthRequests)
		plain := load{requests: requests, tenants: growthTenants, joined: 1}
		// The second load of an installation meets the rows of the first.
		base, err := b.loads(ctx, plain, plain)
		if err != nil {
			return err
		}
		more, err := b.loads(ctx, load{growthFactor * requests, growthTenants, 1}, plain)
		if err != nil {
			return err
		}
		tenants, err := b.loads(ctx, load{requests, growthFactor * growthTenants, 1})
		if err != nil {
			return err
		}
		longer, err := b.loads(ctx, load{requests, growthTenants, growthFactor})
		if err != nil {
			return err
		}
		f.rise("events", base[0], more[0])
		f.add(settledRise, "times", ratio(more[0].settledMicros(), base[0].settledMicros()))
		f.rise("stored rows", base[1], more[1])
		f.rise("tenants", base[0], tenants[0])
		f.rise("spans per trace", base[0], longer[0])
		return nil
	},
}

// load is a burst whose requests go to its tenants in turn.
// Each of its traces is joined from so many of the workload's.
type load struct{ requests, tenants, joined int }

type loaded struct {
	usage
	spans int
	// settling is the CPU with which the load's rows were settled, if another load followed it.
	settling time.Duration
}

func (l loaded) settledMicros() float64 { return microsEach(l.cpu()+l.settling, l.spans) }

func (f *figures) rise(label string, base, grown loaded) {
	before := microsEach(base.took, base.spans)
	after := microsEach(grown.took, grown.spans)
	f.add(label+": time per span", "µs", before)
	f.add(label+": at ten times", "µs", after)
	f.add(label+timeRise, "times", ratio(after, before))
	f.add(label+": pipeline CPU per span rises", "times",
		ratio(microsEach(grown.pipeline.cpu, grown.spans), microsEach(base.pipeline.cpu, base.spans)))
	f.add(label+": ClickHouse CPU per span rises", "times",
		ratio(microsEach(grown.database.cpu, grown.spans), microsEach(base.database.cpu, base.spans)))
	f.add(label+": peak RSS", "MB", base.pipeline.peakMB)
	f.add(label+memoryRise, "times", ratio(grown.pipeline.peakMB, base.pipeline.peakMB))
}

// loads sends one load after another to a fresh installation, each once the rows of the last are settled.
func (b *bench) loads(ctx context.Context, loads ...load) (results []loaded, err error) {
	err = onInstallation(nil, func(inst *installation) error {
		var tenants []*tenant
		sent := 0
		for _, l := range loads {
			for len(tenants) < l.tenants {
				tenants = append(tenants, inst.newTenant())
			}
			if len(results) > 0 {
				settling, err := inst.measure(func() error { return inst.settle(ctx) })
				if err != nil {
					return err
				}
				results[len(results)-1].settling = settling.cpu()
			}
			u, err := inst.measure(func() error {
				if err := each(ctx, l.requests, burstSenders, func(ctx context.Context, n int) error {
					// A trace may reach over the requests of one run of groups, so those are one tenant's.
					group := sent + n
					sender := tenants[group/l.joined%l.tenants]
					return sender.export(ctx, b.joinedGroup(group, l.joined), false, time.Now())
				}); err != nil {
					return err
				}
				return inst.await(ctx, row.EventsFull, (sent+l.requests)*spansPerRequest)
			})
			if err != nil {
				return err
			}
			sent += l.requests
			results = append(results, loaded{usage: u, spans: l.requests * spansPerRequest})
		}
		return inst.verify(ctx, tenants[0], tenants[len(tenants)-1])
	})
	return results, err
}
