package node

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tracefold/tracefold/api"
	"github.com/tracefold/tracefold/api/lanes"
	"github.com/tracefold/tracefold/api/mask"
	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/role"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/langfuse/evaluators"
	"github.com/tracefold/tracefold/internal/langfuse/proxy"
	"github.com/tracefold/tracefold/internal/ops/status"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
	"github.com/tracefold/tracefold/internal/pipeline/state"
	"github.com/tracefold/tracefold/processor"
	"github.com/tracefold/tracefold/propagation"
	"github.com/tracefold/tracefold/writer"
)

// startRoles starts the end of the pipeline first. The roles stop in the opposite order, so each stage can still hand
// its work to the next. The jobs come before all stages, because they look for gaps before a stage moves anything.
func (n *node) startRoles(ctx context.Context) error {
	var propagationMonitor *stage.Monitor
	if n.has(role.Propagation) {
		propagationMonitor = n.newMonitor(kafka.Propagation)
	}
	n.startJobs(propagationMonitor)
	if n.has(role.Feed) {
		n.startFeed()
	}
	if n.has(role.Propagation) {
		n.startPropagation(propagationMonitor)
	}
	if n.has(role.Writer) {
		n.startWriters()
	}
	if n.has(role.Processor) {
		n.startProcessor()
	}
	if n.listeners.public == nil {
		return nil
	}
	return n.startAPI(ctx)
}

func (n *node) startPropagation(monitor *stage.Monitor) {
	propagator := propagation.New(propagation.Config{
		Kafka:        n.kafka,
		Store:        propagation.NewStore(n.clickhouse),
		Raw:          n.raw,
		Deletions:    n.deletions,
		Monitor:      monitor,
		Interval:     n.PropagationInterval,
		SharedTables: n.sharesTables(),
	})
	evaluations := evaluators.New(evaluators.Config{
		Kafka:      n.kafka,
		ClickHouse: n.clickhouse,
		Raw:        n.raw,
		Monitor:    n.newMonitor(kafka.Evaluators),
		Postgres:   n.postgres,
		Queues:     n.queues,
	})
	n.start(propagator.Run, evaluations.Run)
}

func (n *node) startWriters() {
	var loops []func(context.Context)
	for _, table := range kafka.Tables {
		tableWriter := writer.New(writer.Config{
			Table:     table,
			Kafka:     n.kafka,
			Store:     writer.NewStore(n.clickhouse),
			Raw:       n.raw,
			Deletions: n.deletions,
			Monitor:   n.newMonitor(kafka.Writer(table)),
			Flush:     n.Flush,
		})
		loops = append(loops, tableWriter.Run)
	}
	n.start(loops...)
}

func (n *node) startProcessor() {
	limits := processor.DefaultLimits
	limits.KeepsLanes = n.Lanes.Manual
	member := processor.New(processor.Config{
		Kafka:        n.kafka,
		Tables:       state.NewReader(n.clickhouse),
		Raw:          n.raw,
		Catalog:      n.catalog,
		Media:        n.media,
		Deletions:    n.deletions,
		Monitor:      n.newMonitor(kafka.Processor),
		Budget:       n.processorBudget,
		Limits:       limits,
		WriterIsDown: n.writerIsDown,
		Sources:      processor.NewSources(),
		RootWait:     n.RootWait,
		Retention:    n.RawRetention,
		Langfuse: processor.Langfuse{
			Tables: n.sharesTables(), Postgres: processor.NewPostgres(n.postgres), LegacyMode: n.legacyMode(),
		},
	})
	n.reporter.Costs = append(n.reporter.Costs, &member.Costs)
	n.start(member.Run)
}

func (n *node) writerIsDown(table string) bool { return n.tracker.IsDown(kafka.Writer(table)) }

// startAPI serves the public port, with the routes of the roles api and query.
func (n *node) startAPI(ctx context.Context) (err error) {
	// The API's metrics have a registry of their own, so that a report can read them without measuring any lag.
	metrics := prometheus.NewRegistry()
	config := api.Config{
		Kafka:        n.kafka,
		ClickHouse:   n.clickhouse,
		Raw:          n.raw,
		Catalog:      n.catalog,
		Media:        n.media,
		Postgres:     n.postgres,
		Deletions:    n.deletions,
		Health:       n.probes,
		Log:          n.Log.With("stage", role.API),
		Metrics:      metrics,
		Limits:       n.Limits,
		Writes:       n.Writes,
		Sampling:     n.Sampling,
		ObjectsApart: n.ObjectsApart,
	}
	if n.langfuseWeb != nil {
		config.Langfuse = proxy.New(*n.langfuseWeb, config.Log, n.metrics)
	}
	if n.reserve != nil {
		config.DiskFull = n.reserve.Reached
	}
	if n.has(role.Query) {
		config.Reads = n.reads
	}
	if n.has(role.API) {
		config.Mask, err = n.newMasker(ctx, config.Log)
		if err != nil {
			return err
		}
		config.Lanes = n.startLanes()
		n.reporter.API = func() *avro.APIReport { return status.ReportAPI(metrics, config.Lanes) }
	}
	server, err := api.New(config)
	if err != nil {
		return err
	}
	n.metrics.MustRegister(metrics)
	n.start(n.catalog.KeepUsesSaved)
	n.onStop(server.Close)
	n.serve(n.listeners.public, server.Handler())
	n.serve(n.listeners.grpc, server.GRPCHandler())
	return nil
}

func (n *node) startLanes() *lanes.Router {
	config := n.Lanes
	config.Names = n.kafka.Names
	config.Orders = n.catalog
	config.Peers = n.tracker.APIWorkers
	router := lanes.New(config)
	n.metrics.MustRegister(router)
	n.reporter.Costs = append(n.reporter.Costs, &router.Costs)
	n.start(func(ctx context.Context) { router.Run(ctx, kadm.NewClient(n.client)) })
	return router
}

// newMasker returns nil unless masking is set up.
func (n *node) newMasker(ctx context.Context, log *slog.Logger) (*mask.Masker, error) {
	if n.MaskCallback == nil && n.MaskRules == nil {
		return nil, nil
	}
	if n.MaskCallback != nil && n.MaskCallback.FailOpen {
		log.Warn("masking fails open: while the callback fails, requests are stored without its masking")
	}
	pseudonym, err := n.catalog.Pseudonyms(ctx)
	if err != nil {
		return nil, fmt.Errorf("make the key of the pseudonyms: %w", err)
	}
	return mask.New(n.MaskCallback, n.MaskRules, pseudonym, log, n.metrics), nil
}
