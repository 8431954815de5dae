package sim

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/jobs/purge"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/media"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
	"github.com/tracefold/tracefold/processor"
	"github.com/tracefold/tracefold/propagation"
	"github.com/tracefold/tracefold/writer"
)

// startRoles starts two processes for each stage, so that a partition has somewhere to move, and one purger.
func (w *world) startRoles() {
	// Small limits have jobs passed on at every step, and tables count as blocked during most faults.
	w.limits = processor.Limits{
		EntityBytes:  pick(w.scheduler, 1500, processor.DefaultLimits.EntityBytes),
		ReadBytes:    pick(w.scheduler, -2000, processor.DefaultLimits.ReadBytes),
		Months:       pick(w.scheduler, 1, processor.DefaultLimits.Months),
		BlockedAfter: pick(w.scheduler, time.Second, processor.DefaultLimits.BlockedAfter),
	}
	cacheBytes := pick(w.scheduler, 1, processor.DefaultBudget.Cache)
	waits := waits{
		limit: pick(w.scheduler, 0, 200*time.Millisecond, 2*time.Second, 10*time.Second),
		bytes: pick(w.scheduler, 2000, processor.DefaultBudget.Waiting),
	}
	w.startGroup(kafka.Processor, 2, func(p *process, deletions *deletion.Service) stage.Handler {
		return p.newProcessor(deletions, cacheBytes, waits)
	})
	for _, table := range kafka.Tables {
		members := 2
		if table == row.RunItems {
			// This writer gets only barriers.
			members = 1
		}
		w.startGroup(kafka.Writer(table), members, func(p *process, deletions *deletion.Service) stage.Handler {
			return p.newWriter(deletions, table)
		})
	}
	if w.hasFeed {
		w.startGroup(kafka.Feed, 2, (*process).newPublisher)
	}
	w.startGroup(kafka.Propagation, 2, (*process).newPropagator)
	w.startPurger()
}

func (w *world) startGroup(name string, members int, newHandler func(*process, *deletion.Service) stage.Handler) {
	g := &group{world: w, stage: w.cluster().Stage(name), owners: map[int32]*ownership{}}
	w.groups = append(w.groups, g)
	var start func()
	start = func() {
		p := w.newProcess(name)
		p.restart = start
		m := g.join(p)
		p.start(func(ctx context.Context, deletions *deletion.Service) error {
			return stage.Consume(ctx, g.stage, m, p.monitor, func(context.Context) (stage.Handler, error) {
				return w.plant.handler(name, newHandler(p, deletions)), nil
			})
		})
	}
	for range members {
		w.after(w.upTo(time.Millisecond), start)
	}
}

// start runs a role once the process has the catalog. When the role returns, another process takes its place.
func (p *process) start(role func(context.Context, *deletion.Service) error) {
	w := p.world
	w.running.Go(func() {
		var deletions *deletion.Service
		err := p.monitor.Retry(p.ctx, "open the catalog", func() error {
			opened, err := openCatalog(p.ctx, p.catalogTopic())
			if err == nil {
				deletions = deletion.New(opened, p.rawStore(), markerTable{p})
			}
			return err
		})
		if err == nil {
			err = role(p.ctx, deletions)
			deletions.Catalog.Close()
		}
		p.report(func() {
			w.after(w.upTo(time.Millisecond), func() { p.exit(err) })
		})
	})
}

func (p *process) exit(err error) {
	if p.dead() {
		return
	}
	p.world.note(p.name, fmt.Sprint("exits with ", err))
	p.kill()
	if p.restart != nil {
		p.world.after(p.world.upTo(500*time.Millisecond), p.restart)
	}
}

// waits says how spans wait for their root. They all do, because a schedule is too short to learn from.
type waits struct {
	limit time.Duration
	bytes int
}

func (waits) ShouldWait(processor.Source, time.Time) bool { return true }
func (waits) Learn(processor.Source, bool, time.Time)     {}

func (p *process) newProcessor(deletions *deletion.Service, cacheBytes int, waits waits) stage.Handler {
	budget := processor.DefaultBudget
	budget.Cache, budget.Waiting = cacheBytes, waits.bytes
	config := processor.Config{
		Kafka:        p.world.cluster(),
		Tables:       clickHouse{p},
		Raw:          p.rawStore(),
		Catalog:      deletions.Catalog,
		Monitor:      p.monitor,
		Media:        noMedia{},
		Deletions:    deletions,
		Budget:       budget,
		Limits:       p.world.limits,
		WriterIsDown: func(string) bool { return false },
		Sources:      waits,
		RootWait:     waits.limit,
		Retention:    24 * time.Hour,
	}
	p.world.traceLimits.applyTo(&config)
	if p.world.besideLangfuse {
		config.Langfuse = processor.Langfuse{Tables: true, Postgres: &auditLog{process: p}}
	}
	commits := func(ctx context.Context, of kafka.Stage) (map[int32]kafka.Commit, error) {
		return read(ctx, p, kafkaStore, "read the commits of "+of.Topic, func() map[int32]kafka.Commit {
			return p.world.broker.commits(of.Topic)
		})
	}
	return nameCallers(processor.New(config).NewHandler(p, commits))
}

func (p *process) newWriter(deletions *deletion.Service, table string) stage.Handler {
	return writer.New(writer.Config{
		Table:     table,
		Kafka:     p.world.cluster(),
		Store:     clickHouse{p},
		Raw:       p.rawStore(),
		Monitor:   p.monitor,
		Deletions: p.world.plant.writerDeletions(deletions),
	}).NewHandler(p)
}

func (p *process) newPropagator(deletions *deletion.Service) stage.Handler {
	return propagation.New(propagation.Config{
		Kafka:        p.world.cluster(),
		Store:        clickHouse{p},
		Raw:          p.rawStore(),
		Monitor:      p.monitor,
		Deletions:    deletions,
		SharedTables: p.world.besideLangfuse,
		RefreshPage:  p.world.traceLimits.smallSpans,
	}).NewHandler(p)
}

func (w *world) startPurger() {
	p := w.newProcess("purge")
	p.restart = w.startPurger
	p.start(func(ctx context.Context, deletions *deletion.Service) error {
		tables := purgeTables{clickHouse{p}}
		purge.New(purge.Config{
			Service: deletions,
			Stores: purge.Stores{
				Names:    names,
				Topics:   w.plant.purgeTopics(purgeTopics{p}),
				Letters:  letterQueue{p},
				Producer: w.plant.purgeProducer(p),
				Matcher:  tables,
				Tables:   tables,
			},
			Media:      noMedia{},
			Monitor:    p.monitor,
			EraseAfter: w.eraseAfter,
		}).Run(ctx)
		return nil
	})
}

// noMedia is the media store of a workload without media or large fields.
type noMedia struct{}

func (noMedia) FieldLimit() int { return math.MaxInt }

func (noMedia) Overflow(_ context.Context, _ media.Link, text string) (string, error) {
	return text, nil
}

func (noMedia) Inflate(_ context.Context, _, value string) (string, error) { return value, nil }

func (noMedia) UnlinkTraces(context.Context, string, []string) error { return nil }

func (noMedia) UnlinkExpired(context.Context, string, func([]media.Use) ([]media.Use, error)) error {
	return nil
}

func (noMedia) DeleteProject(context.Context, string) error { return nil }
