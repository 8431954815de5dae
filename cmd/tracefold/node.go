package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/api"
	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/evaluators"
	"github.com/tracefold/tracefold/internal/admin"
	"github.com/tracefold/tracefold/internal/bullmq"
	"github.com/tracefold/tracefold/internal/catalog"
	"github.com/tracefold/tracefold/internal/clickhouse"
	"github.com/tracefold/tracefold/internal/connect"
	"github.com/tracefold/tracefold/internal/deletion"
	"github.com/tracefold/tracefold/internal/health"
	"github.com/tracefold/tracefold/internal/hold"
	"github.com/tracefold/tracefold/internal/kafka"
	"github.com/tracefold/tracefold/internal/lag"
	"github.com/tracefold/tracefold/internal/lanes"
	"github.com/tracefold/tracefold/internal/langfuse"
	"github.com/tracefold/tracefold/internal/media"
	"github.com/tracefold/tracefold/internal/purge"
	"github.com/tracefold/tracefold/internal/raw"
	"github.com/tracefold/tracefold/internal/sampling"
	"github.com/tracefold/tracefold/internal/stage"
	"github.com/tracefold/tracefold/internal/status"
	"github.com/tracefold/tracefold/internal/sweeper"
	"github.com/tracefold/tracefold/internal/writepath"
	"github.com/tracefold/tracefold/processor"
	"github.com/tracefold/tracefold/propagation"
	"github.com/tracefold/tracefold/query"
	"github.com/tracefold/tracefold/writer"
)

// The roles.
const (
	roleAPI         = "api"
	roleProcessor   = "processor"
	roleWriter      = "writer"
	rolePropagation = "propagation"
	roleQuery       = "query"
)

var allRoles = []string{roleAPI, roleProcessor, roleWriter, rolePropagation, roleQuery}

// requestDrain is how long the requests that are under way may take once the process is told to stop.
const requestDrain = 10 * time.Second

// listeners are opened first, so that a port that is taken stops the start at once. One that is not wanted is nil.
type listeners struct{ public, grpc, admin net.Listener }

func listen(flag, address string) (net.Listener, error) {
	if address == "" {
		return nil, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --%s", err, flag)
	}
	return listener, nil
}

// node is one process of the pipeline. `up` and `serve` differ only in the servers that they give it.
type node struct {
	*pipelineFlags
	listeners
	roles      []string
	adminToken string
	kafka      *kafka.Cluster
	clickhouse *clickhouse.Client
	raw        raw.Store
	media      *media.Store
	catalog    *catalog.Catalog
	log        *slog.Logger
	// postgres and source are nil unless the process runs beside Langfuse.
	postgres *pgxpool.Pool
	source   *langfuse.Source
	// queues is nil also where no Redis is named.
	queues *bullmq.Queues

	// reads answers the read API and the console's viewer.
	reads *query.Service
	// deletions takes orders to delete, and says what is deleted.
	deletions *deletion.Service
	// encryptionKey opens the secrets of exports.
	encryptionKey string
	// worker names the process to operators.
	worker   string
	monitors []*stage.Monitor
	// reportAPI is nil without the role api.
	reportAPI  func() *avro.APIReport
	board      *status.Board
	connectors *connect.Service
	metrics    *prometheus.Registry
	probes     *health.Checker
	// stops undo what was started. They run last to first, and each waits for its part to drain.
	stops  []func()
	failed chan error
}

// run starts the roles, calls ready, and drains them once ctx ends. It starts the end of the pipeline first,
// so that on the way out each stage can still hand its work to the next.
func (n *node) run(ctx context.Context, ready func() error) error {
	n.metrics, n.failed = prometheus.NewRegistry(), make(chan error, 3)
	defer func() {
		for _, stop := range slices.Backward(n.stops) {
			stop()
		}
	}()
	host, _ := os.Hostname()
	n.worker = net.JoinHostPort(host, strconv.Itoa(os.Getpid()))
	if n.admin != nil {
		n.worker = net.JoinHostPort(host, strconv.Itoa(n.admin.Addr().(*net.TCPAddr).Port))
	}
	client, err := n.kafka.Client()
	if err != nil {
		return err
	}
	n.stops = append(n.stops, client.Close)
	n.deletions = &deletion.Service{Kafka: n.kafka, Client: client, Catalog: n.catalog, ClickHouse: n.clickhouse}
	n.reads = query.New(query.Config{
		ClickHouse: n.clickhouse, Prices: n.catalog.Prices, Metrics: n.metrics, NoEvents: n.WriteMode == writepath.ModeLegacy,
		Limits: query.Limits{Timeout: n.QueryTimeout, MemoryBytes: int(n.QueryMemory), AnswerBytes: int(n.MaxAnswerBytes)},
	})
	meter := lag.NewMeter(n.kafka, kadm.NewClient(client))
	n.metrics.MustRegister(meter, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	n.probes = &health.Checker{
		Version: version, Lag: meter, ClickHouse: n.clickhouse, StuckAfter: time.Duration(n.StuckMinutes * float64(time.Minute)),
	}
	n.board = status.NewBoard(status.Config{Kafka: n.kafka, Client: client, Catalog: n.catalog, Lag: meter, Log: n.log})
	n.connectors = connect.New(n.board, n.worker)
	n.start(n.board.Run)
	n.followLangfuse()
	routes := admin.Handler(n.adminToken, n.metrics, n.probes)
	n.connectors.Mount(routes.Private, version)
	n.mountConsole(routes)
	n.serve(n.admin, routes)
	beforeRoles := len(n.stops)

	if slices.Contains(n.roles, rolePropagation) {
		monitor := n.monitor(kafka.Propagation)
		n.start(propagation.New(propagation.Config{
			Kafka: n.kafka, ClickHouse: n.clickhouse, Raw: n.raw, Monitor: monitor, Interval: n.PropagationInterval, SharedTables: n.sharesTables(),
		}).Run, evaluators.New(evaluators.Config{
			Kafka: n.kafka, ClickHouse: n.clickhouse, Raw: n.raw, Monitor: n.monitor(kafka.Evaluators), Postgres: n.postgres, Queues: n.queues,
		}).Run)
		n.startExports(monitor)
	}
	if slices.Contains(n.roles, roleWriter) {
		n.startWriters()
	}
	if slices.Contains(n.roles, roleProcessor) {
		n.startProcessor(client)
	}
	if n.public != nil {
		if err := n.startAPI(client); err != nil {
			return err
		}
	}
	reporter := &status.Reporter{Board: n.board, Worker: n.worker, Version: version, Roles: n.roles, Monitors: n.monitors, API: n.reportAPI}
	// The process goes on reporting until its roles have drained.
	n.stops = slices.Insert(n.stops, beforeRoles, background(reporter.Run))
	defer n.probes.Drain()
	if err := ready(); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		n.log.Info("draining")
		return nil
	case err := <-n.failed:
		return err
	}
}

// monitor returns a stage's link to the operator, whose orders are in the catalog.
func (n *node) monitor(name string) *stage.Monitor {
	monitor := stage.NewMonitor(name, n.log, n.metrics)
	monitor.Control = func() stage.Control { return connect.Control(n.catalog, name, n.worker) }
	n.monitors = append(n.monitors, monitor)
	return monitor
}

// start runs loops that are stopped together.
func (n *node) start(loops ...func(context.Context)) { n.stops = append(n.stops, background(loops...)) }

// background runs loops until stop is called, which waits for them.
func background(loops ...func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for _, loop := range loops {
		running.Go(func() { loop(ctx) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}

func (n *node) startWriters() {
	var loops []func(context.Context)
	for _, table := range kafka.Tables {
		loops = append(loops, writer.New(writer.Config{
			Table: table, Kafka: n.kafka, ClickHouse: n.clickhouse, Raw: n.raw, Monitor: n.monitor(kafka.Writer(table)), Deletions: n.deletions,
			Flush: stage.Tuning{Bytes: int(n.FlushBytes), Items: n.FlushRows, Interval: n.FlushInterval},
		}).Run)
	}
	n.start(loops...)
}

func (n *node) startProcessor(client *kgo.Client) {
	monitor := n.monitor(kafka.Processor)
	sweep := sweeper.New(sweeper.Config{Kafka: n.kafka, Raw: n.raw, Monitor: n.monitor("sweeper"), Retention: n.RawRetention.Duration}, client)
	release := &hold.Releaser{Kafka: n.kafka, Client: client, Catalog: n.catalog, Monitor: sweep.Monitor}
	purger := purge.New(purge.Config{Service: n.deletions, Raw: n.raw, Media: n.media, Monitor: n.monitor("deletion"), EraseAfter: n.EraseAfter.Duration})
	n.start(
		processor.New(processor.Config{
			Kafka: n.kafka, ClickHouse: n.clickhouse, Raw: n.raw, Catalog: n.catalog, Media: n.media, Deletions: n.deletions,
			Monitor: monitor, CacheBytes: int(n.CacheBytes), Retention: n.RawRetention.Duration,
			Langfuse: processor.Langfuse{Tables: n.sharesTables(), Postgres: n.postgres, LegacyMode: n.WriteMode == writepath.ModeLegacy},
		}).Run,
		func(ctx context.Context) { sweep.Run(ctx, monitor.Leads) },
		func(ctx context.Context) { release.Run(ctx, monitor.Leads) },
		func(ctx context.Context) { purger.Run(ctx, monitor.Leads) },
	)
	if n.postgres != nil {
		follower := &langfuse.Follower{Service: n.deletions, Pool: n.postgres, Monitor: purger.Monitor, Retention: n.RawRetention.Duration}
		n.start(func(ctx context.Context) { follower.Run(ctx, monitor.Leads) })
	}
}

// startAPI serves the public port, with the routes of the roles api and query.
func (n *node) startAPI(client *kgo.Client) (err error) {
	// The API's metrics have a registry of their own, so that a report can read them without measuring any lag.
	metrics := prometheus.NewRegistry()
	config := api.Config{
		Kafka: n.kafka, ClickHouse: n.clickhouse, Raw: n.raw, Catalog: n.catalog, Deletions: n.deletions, Health: n.probes,
		Log: n.log.With("stage", roleAPI), Metrics: metrics, Limits: n.limits(), Writes: n.writes(), Media: n.media, Postgres: n.postgres,
	}
	if config.Sampling, err = sampling.Parse(n.Sampling); err != nil {
		return err
	}
	if slices.Contains(n.roles, roleQuery) {
		config.Reads = n.reads
	}
	if slices.Contains(n.roles, roleAPI) {
		if config.Mask, err = n.Masking.open(config.Log, n.metrics); err != nil {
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

func (n *node) serve(listener net.Listener, handler http.Handler) {
	if listener == nil {
		return
	}
	server := &http.Server{
		Handler: handler, ErrorLog: slog.NewLogLogger(n.log.Handler(), slog.LevelDebug), MaxHeaderBytes: 64 << 10,
		ReadHeaderTimeout: min(10*time.Second, n.ReadTimeout), ReadTimeout: n.ReadTimeout,
		WriteTimeout: n.ReadTimeout + 2*time.Minute, IdleTimeout: 5 * time.Minute,
	}
	if listener == n.grpc {
		server.Protocols = new(http.Protocols)
		server.Protocols.SetUnencryptedHTTP2(true)
	}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			n.failed <- err
		}
	}()
	n.stops = append(n.stops, func() {
		ctx, cancel := context.WithTimeout(context.Background(), requestDrain)
		defer cancel()
		_ = server.Shutdown(ctx)
		_ = server.Close()
	})
}
