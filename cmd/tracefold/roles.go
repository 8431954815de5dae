package main

import (
	"context"

	"github.com/tracefold/tracefold/internal/pipeline/state"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/api"
	"github.com/tracefold/tracefold/api/lanes"
	"github.com/tracefold/tracefold/api/sampling"
	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/role"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/langfuse/evaluators"
	"github.com/tracefold/tracefold/internal/ops/status"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
	"github.com/tracefold/tracefold/internal/rules/writemode"
	"github.com/tracefold/tracefold/processor"
	"github.com/tracefold/tracefold/propagation"
	"github.com/tracefold/tracefold/writer"
)

// startRoles starts the end of the pipeline first, so that on the way out each stage can still hand its work to the next.
func (n *node) startRoles(ctx context.Context, client *kgo.Client) error {
	var propagationMonitor *stage.Monitor
	if n.has(role.Propagation) {
		propagationMonitor = n.monitor(kafka.Propagation)
	}
	n.startJobs(client, propagationMonitor)
	if n.has(role.Propagation) {
		n.startPropagation(propagationMonitor)
	}
	if n.has(role.Writer) {
		n.startWriters()
	}
	if n.has(role.Processor) {
		n.startProcessor()
	}
	if n.public == nil {
		return nil
	}
	return n.startAPI(ctx, client)
}

func (n *node) startPropagation(monitor *stage.Monitor) {
	n.start(propagation.New(propagation.Config{
		Kafka: n.kafka, Store: propagation.NewStore(n.clickhouse), Raw: n.raw, Monitor: monitor, Interval: n.PropagationInterval, SharedTables: n.sharesTables(),
		Deletions: n.deletions,
	}).Run, evaluators.New(evaluators.Config{
		Kafka: n.kafka, ClickHouse: n.clickhouse, Raw: n.raw, Monitor: n.monitor(kafka.Evaluators), Postgres: n.postgres, Queues: n.queues,
	}).Run)
}

func (n *node) startWriters() {
	var loops []func(context.Context)
	for _, table := range kafka.Tables {
		loops = append(loops, writer.New(writer.Config{
			Table: table, Kafka: n.kafka, Store: writer.NewStore(n.clickhouse), Raw: n.raw, Monitor: n.monitor(kafka.Writer(table)), Deletions: n.deletions,
			Flush: stage.Tuning{Bytes: int(n.FlushBytes), Items: n.FlushRows, Interval: n.FlushInterval},
		}).Run)
	}
	n.start(loops...)
}

func (n *node) startProcessor() {
	monitor := n.monitor(kafka.Processor)
	n.start(
		processor.New(processor.Config{
			Kafka: n.kafka, Tables: state.NewReader(n.clickhouse), Raw: n.raw, Catalog: n.catalog, Media: n.media, Deletions: n.deletions,
			Monitor: monitor, CacheBytes: int(n.CacheBytes), Retention: n.RawRetention.Duration,
			Langfuse: processor.Langfuse{Tables: n.sharesTables(), Postgres: processor.NewPostgres(n.postgres), LegacyMode: n.WriteMode == writemode.ModeLegacy},
		}).Run,
	)
}

// startAPI serves the public port, with the routes of the roles api and query.
func (n *node) startAPI(ctx context.Context, client *kgo.Client) (err error) {
	// The API's metrics have a registry of their own, so that a report can read them without measuring any lag.
	metrics := prometheus.NewRegistry()
	config := api.Config{
		Kafka: n.kafka, ClickHouse: n.clickhouse, Raw: n.raw, Catalog: n.catalog, Deletions: n.deletions, Health: n.probes,
		Log: n.log.With("stage", role.API), Metrics: metrics, Limits: n.limits(), Writes: n.writes(), Media: n.media, Postgres: n.postgres,
	}
	if n.reserve != nil {
		config.DiskFull = n.reserve.Reached
	}
	if config.Sampling, err = sampling.Parse(n.Sampling); err != nil {
		return err
	}
	if n.has(role.Query) {
		config.Reads = n.reads
	}
	if n.has(role.API) {
		if config.Mask, err = n.Masking.open(ctx, n.catalog, config.Log, n.metrics); err != nil {
			return err
		}
		config.Lanes = lanes.New(lanes.Config{
			Names: n.kafka.Names, Orders: n.catalog, Manual: !n.Lanes, Peers: n.board.APIWorkers,
			SecondaryBatch: trimmed(n.SecondaryBatch), SecondaryOTLP: trimmed(n.SecondaryOTLP),
		})
		n.reportAPI = func() *avro.APIReport { return status.ReportAPI(metrics, config.Lanes) }
		n.metrics.MustRegister(config.Lanes)
		n.start(func(ctx context.Context) { config.Lanes.Run(ctx, kadm.NewClient(client)) })
	}
	server, err := api.New(config)
	if err != nil {
		return err
	}
	n.metrics.MustRegister(metrics)
	n.stops = append(n.stops, server.Close)
	n.serve(n.public, server.Handler())
	n.serve(n.grpc, server.GRPCHandler())
	return nil
}
