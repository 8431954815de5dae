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

	"github.com/tracefold/tracefold/api/query"
	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/embedded/datadir"
	"github.com/tracefold/tracefold/internal/jobs/gaps"
	"github.com/tracefold/tracefold/internal/langfuse/bullmq"
	"github.com/tracefold/tracefold/internal/langfuse/postgres"
	"github.com/tracefold/tracefold/internal/ops/admin"
	"github.com/tracefold/tracefold/internal/ops/connect"
	"github.com/tracefold/tracefold/internal/ops/status"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/health"
	"github.com/tracefold/tracefold/internal/pipeline/media"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
	"github.com/tracefold/tracefold/internal/rules/writemode"
)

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
	source   *postgres.Source
	// queues is nil also where no Redis is named.
	queues *bullmq.Queues

	// gaps notices what Kafka or ClickHouse has lost.
	gaps *gaps.Watcher
	// reads answers the read API and the console's viewer.
	reads *query.Service
	// deletions takes requests to delete, and says what is deleted.
	deletions *deletion.Service
	// encryptionKey opens the secrets of exports.
	encryptionKey string
	// worker names the process to operators.
	worker   string
	monitors []*stage.Monitor
	// dataDir is that of `up`, if a command has to name it.
	dataDir string
	// reserve is nil except under `up`.
	reserve *datadir.Reserve
	// reportUnpriced is nil without the role processor.
	reportUnpriced func() *avro.UnpricedSurvey
	// reportAPI is nil without the role api.
	reportAPI  func() *avro.APIReport
	board      *status.Tracker
	connectors *connect.Service
	metrics    *prometheus.Registry
	probes     *health.Checker
	// stops undo what was started. They run last to first, and each waits for its part to drain.
	stops  []func()
	failed chan error
}

// run starts the roles, calls ready, and drains them once ctx ends.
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
	n.deletions = deletion.New(n.catalog, n.raw, deletion.MarkersIn(n.clickhouse))
	n.reads = query.New(query.Config{
		ClickHouse: n.clickhouse, Prices: n.catalog.Prices, Metrics: n.metrics, NoEvents: n.WriteMode == writemode.ModeLegacy,
		StoredIDs: n.catalog.StoredIDs,
		Limits:    query.Limits{Timeout: n.QueryTimeout, MemoryBytes: int(n.QueryMemory), AnswerBytes: int(n.MaxAnswerBytes)},
	})
	meter := health.NewMeter(n.kafka, kadm.NewClient(client))
	n.metrics.MustRegister(meter, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	n.probes = &health.Checker{
		Version: version, Lag: meter, ClickHouse: n.clickhouse, StuckAfter: time.Duration(n.StuckMinutes * float64(time.Minute)),
	}
	n.measureStorage()
	n.board = status.NewTracker(status.Config{
		Kafka: n.kafka, Client: client, Catalog: n.catalog, Lag: meter, Log: n.log, DataDir: n.dataDir,
	})
	n.connectors = connect.New(n.board, n.worker)
	n.start(n.board.Run, func(ctx context.Context) { n.kafka.FollowTopics(ctx, kadm.NewClient(client)) })
	n.watchGaps(kadm.NewClient(client))
	n.followLangfuse()
	routes := admin.Handler(n.adminToken, n.metrics, n.probes)
	n.connectors.Mount(routes.Private, version)
	n.mountConsole(routes)
	n.serve(n.admin, routes)
	beforeRoles := len(n.stops)
	if err := n.startRoles(ctx, client); err != nil {
		return err
	}
	reporter := &status.Reporter{
		Board: n.board, Worker: n.worker, Version: version, Roles: n.roles, Monitors: n.monitors,
		Settings: n.jobSettings(), API: n.reportAPI, Unpriced: n.reportUnpriced,
	}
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

// watchGaps gives every process the gaps' metric, and a watcher that its stages can tell of missing records.
func (n *node) watchGaps(admin *kadm.Client) {
	n.gaps = &gaps.Watcher{
		Kafka: n.kafka, Admin: admin, ClickHouse: n.clickhouse, Raw: n.raw, Catalog: n.catalog, Log: n.log,
		Retention: n.RawRetention.Duration,
	}
	n.metrics.MustRegister(gaps.Collector{Catalog: n.catalog})
}

// monitor returns a stage's link to the operator, whose orders are in the catalog.
func (n *node) monitor(name string) *stage.Monitor {
	monitor := stage.NewMonitor(name, n.log, n.metrics)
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
