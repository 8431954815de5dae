// Package node wires the other packages together. Serve and Up run one process of the pipeline, and differ only in
// the servers that they give it. A Target connects a command to an installation.
package node

import (
	"context"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/api/query"
	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/embedded/datadir"
	"github.com/tracefold/tracefold/internal/jobs/gaps"
	"github.com/tracefold/tracefold/internal/langfuse/bullmq"
	"github.com/tracefold/tracefold/internal/langfuse/postgres"
	"github.com/tracefold/tracefold/internal/langfuse/proxy"
	"github.com/tracefold/tracefold/internal/ops/admin"
	"github.com/tracefold/tracefold/internal/ops/connect"
	"github.com/tracefold/tracefold/internal/ops/console"
	"github.com/tracefold/tracefold/internal/ops/status"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/health"
	"github.com/tracefold/tracefold/internal/pipeline/media"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
	"github.com/tracefold/tracefold/processor"
)

// node is one process of the pipeline.
type node struct {
	// Serve or Up sets these fields.
	Config
	listeners  listeners
	roles      []string
	adminToken string
	// encryptionKey decrypts the secrets of exports.
	encryptionKey string
	kafka         *kafka.Cluster
	clickhouse    *clickhouse.Client
	raw           raw.Store
	media         *media.Store
	catalog       *catalog.Catalog
	// These are nil unless the process runs beside Langfuse. The queues also need a Redis.
	postgres    *pgxpool.Pool
	source      *postgres.Source
	queues      *bullmq.Queues
	langfuseWeb *proxy.Address
	// These are set only by Up. See status.Config for dataDir.
	dataDir string
	reserve *datadir.Reserve

	// The method run sets these fields, which all roles share.
	processorBudget processor.Budget
	// worker names the process to operators.
	worker    string
	client    *kgo.Client
	metrics   *prometheus.Registry
	probes    *health.Checker
	tracker   *status.Tracker
	reporter  *status.Reporter
	gaps      *gaps.Watcher
	reads     *query.Service
	deletions *deletion.Service
	// stops undo what was started. They are called last to first, and each waits until its work has drained.
	stops []func()
	// failed gets the error of each server that stops by itself.
	failed chan error
}

// run starts the roles, calls ready, and drains the roles once ctx ends.
func (n *node) run(ctx context.Context, ready func() error) error {
	defer func() {
		for _, stop := range slices.Backward(n.stops) {
			stop()
		}
	}()
	if err := n.applyFeed(ctx); err != nil {
		return err
	}
	n.boundMemory()
	if err := n.startShared(); err != nil {
		return err
	}
	n.followLangfuse()
	n.followCertificate()
	n.startAdmin()
	beforeRoles := len(n.stops)
	if err := n.startRoles(ctx); err != nil {
		return err
	}
	// The reporter needs the roles' monitors, so it starts after the roles. It must also stop after them.
	n.stops = slices.Insert(n.stops, beforeRoles, background(n.reporter.Run))
	defer n.probes.Drain()
	if err := ready(); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		n.Log.Info("draining")
		return nil
	case err := <-n.failed:
		return err
	}
}

// startShared makes what a process has whatever its roles are.
func (n *node) startShared() (err error) {
	n.client, err = n.kafka.Client()
	if err != nil {
		return err
	}
	n.onStop(n.client.Close)
	kafkaAdmin := kadm.NewClient(n.client)
	meter := health.NewMeter(n.kafka, kafkaAdmin)

	n.worker = workerName(n.listeners.admin)
	n.failed = make(chan error, 3)
	n.metrics = prometheus.NewRegistry()
	n.probes = &health.Checker{Version: n.Version, Lag: meter, ClickHouse: n.clickhouse, StuckAfter: n.StuckAfter}
	n.tracker = status.NewTracker(status.Config{
		Kafka: n.kafka, Client: n.client, Catalog: n.catalog, Lag: meter, Log: n.Log, DataDir: n.dataDir,
	})
	n.reporter = &status.Reporter{
		Tracker: n.tracker, Worker: n.worker, Version: n.Version, Roles: n.roles, Settings: n.jobSettings(),
	}
	n.gaps = &gaps.Watcher{
		Kafka: n.kafka, Admin: kafkaAdmin, ClickHouse: n.clickhouse, Raw: n.raw, Catalog: n.catalog, Log: n.Log,
		Retention: n.RawRetention,
	}
	n.deletions = deletion.New(n.catalog, n.raw, deletion.MarkersIn(n.clickhouse))
	n.reads = query.New(query.Config{
		ClickHouse: n.clickhouse, Prices: n.catalog.Prices, StoredIDs: n.catalog.StoredIDs,
		Metrics: n.metrics, NoEvents: n.legacyMode(), Limits: n.ReadLimits, CheckReadable: n.deletions.CheckReadable,
	})

	n.metrics.MustRegister(
		meter,
		gaps.Collector{Catalog: n.catalog},
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	n.measureStorage()
	n.start(n.tracker.Run, func(ctx context.Context) { n.kafka.FollowTopics(ctx, kafkaAdmin) })
	return nil
}

// workerName is the host with the admin port, or with the process id if there is no such port.
func workerName(adminListener net.Listener) string {
	host, _ := os.Hostname()
	number := os.Getpid()
	if adminListener != nil {
		number = adminListener.Addr().(*net.TCPAddr).Port
	}
	return net.JoinHostPort(host, strconv.Itoa(number))
}

func (n *node) measureStorage() {
	n.gauge("tracefold_damaged_parts", "Parts that ClickHouse has set aside as broken.",
		func() float64 { return float64(n.probes.DamagedParts()) })
	if n.reserve == nil {
		return
	}
	n.gauge("tracefold_disk_free_bytes", "Free space on the disk of the data directory.",
		func() float64 { return float64(n.reserve.Free()) })
	n.gauge("tracefold_disk_reserve_bytes", "Free space below which new events are refused.",
		func() float64 { return float64(n.reserve.Bytes) })
	n.reporter.DiskFull = n.reserve.Reached
	n.start(n.logFullDisk)
}

// logFullDisk logs when the disk reserve begins and ceases to refuse events.
func (n *node) logFullDisk(ctx context.Context) {
	wasFull := false
	for range pace.Every(ctx, time.Second) {
		full := n.reserve.Reached()
		if full && !wasFull {
			n.Log.Warn(status.DiskFullText, "free", n.reserve.Free(), "reserve", n.reserve.Bytes)
		}
		if wasFull && !full {
			n.Log.Info("the disk has room again, so new events are accepted")
		}
		wasFull = full
	}
}

func (n *node) gauge(name, help string, value func() float64) {
	promauto.With(n.metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
}

// startAdmin serves the metrics, the probes, the Connect API and the console.
func (n *node) startAdmin() {
	routes := admin.Handler(n.adminToken, n.metrics, n.probes)
	connectors := connect.New(n.tracker, n.worker)
	connectors.Mount(routes.Private, n.Version)
	web := console.New(n.tracker, connectors, n.reads, n.raw, n.media)
	web.Mount(routes)
	n.metrics.MustRegister(web.Collectors()...)
	n.onStop(web.Close)
	n.serve(n.listeners.admin, routes)
}

// newMonitor returns a stage's monitor, which follows the operator's settings in the catalog.
func (n *node) newMonitor(name string) *stage.Monitor {
	monitor := stage.NewMonitor(name, n.Log, n.metrics)
	monitor.Skipped = n.gaps.Skipped
	monitor.Control = func() stage.Control {
		control := connect.Control(n.catalog, name, n.worker)
		control.Restarts += n.kafka.Remakes()
		// After a loss, a processor may remember rows that have gone, or wait for them.
		if name == kafka.Processor {
			control.Restarts += n.catalog.Gaps.Len()
		}
		return control
	}
	n.reporter.Monitors = append(n.reporter.Monitors, monitor)
	return monitor
}

func (n *node) has(role string) bool { return slices.Contains(n.roles, role) }

func (n *node) onStop(stop func()) { n.stops = append(n.stops, stop) }

// start runs loops that are stopped together.
func (n *node) start(loops ...func(context.Context)) { n.onStop(background(loops...)) }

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
