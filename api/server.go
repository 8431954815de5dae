// Package api serves the public port and OTLP over gRPC.
//
// A gate authenticates each request and bounds what the request may cost. Behind the gate, each group of routes is a
// type of its own: ingestion, reads, mediaRoutes, models, scoreConfigs, deletions and provisioning. This file wires
// them up and lists their paths. Start at ingestion.go for the path of an event.
package api

import (
	"log/slog"
	"net/http"

	"github.com/gin-gonic/gin"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/tracefold/tracefold/api/lanes"
	"github.com/tracefold/tracefold/api/mask"
	"github.com/tracefold/tracefold/api/query"
	"github.com/tracefold/tracefold/api/sampling"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/langfuse/proxy"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/health"
	"github.com/tracefold/tracefold/internal/pipeline/media"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/rules/otlp"
	"github.com/tracefold/tracefold/internal/rules/writemode"
)

// publicPath starts the path of every route.
const publicPath = "/api/public"

// Config is what the API works with.
type Config struct {
	Kafka      *kafka.Cluster
	ClickHouse *clickhouse.Client
	Raw        raw.Store
	Catalog    *catalog.Catalog
	Deletions  *deletion.Service
	// Lanes is nil in a process that takes no events.
	Lanes *lanes.Router
	// Reads is nil in a process that answers no reads.
	Reads   *query.Service
	Health  *health.Checker
	Log     *slog.Logger
	Metrics prometheus.Registerer

	Limits   Limits
	Writes   writemode.Settings
	Sampling sampling.Rates
	// ObjectsApart keeps the raw events of different projects in different objects.
	ObjectsApart bool
	// DiskFull, if set, reports whether too little space is left to take new events.
	DiskFull func() bool
	// Mask is nil unless masking is set up.
	Mask  *mask.Masker
	Media *media.Store
	// Postgres is nil unless the installation runs beside Langfuse.
	Postgres *pgxpool.Pool
	// Langfuse, if set, gets the requests that are not Tracefold's.
	Langfuse *proxy.Proxy
}

// Server has the routes of the roles api and query.
type Server struct {
	config    Config
	stores    stores
	gate      *gate
	ingestion *ingestion
	// closeProducer releases the connections to Kafka.
	closeProducer func()
}

// New returns a server, which the caller closes once no request is under way.
func New(config Config) (*Server, error) {
	producer, err := config.Kafka.Client(kafka.Impatient(2 * storeTimeout)...)
	if err != nil {
		return nil, err
	}
	return newServer(config, realStores(config, producer), producer.Close), nil
}

func newServer(config Config, stores stores, closeProducer func()) *Server {
	return &Server{
		config:        config,
		stores:        stores,
		gate:          newGate(config, stores.catalog),
		ingestion:     newIngestion(config, stores),
		closeProducer: closeProducer,
	}
}

// Close stores the markers that are still queued, and releases the connections to Kafka.
func (s *Server) Close() {
	s.ingestion.markers.Flush()
	s.closeProducer()
}

// Handler returns the routes of the public port.
func (s *Server) Handler() http.Handler {
	if s.config.Langfuse == nil {
		return s.publicRouter()
	}
	routes := ownRoutes(s.config.Postgres != nil, s.config.Catalog.Langfuse().Tables)
	return s.config.Langfuse.Except(routes, s.publicRouter())
}

func (s *Server) publicRouter() http.Handler {
	router := s.gate.newRouter()
	router.Use(allowAnyOrigin)
	router.NoRoute(func(c *gin.Context) {
		replyJSON(c, refuse(http.StatusNotFound, "There is no such route in the roles of this process."))
	})
	router.NoMethod(func(c *gin.Context) {
		replyJSON(c, refuse(http.StatusMethodNotAllowed, "Method not allowed, or not in the roles of this process"))
	})

	public := router.Group(publicPath)
	public.GET("/health", gin.WrapF(s.config.Health.Health))
	public.GET("/ready", gin.WrapF(s.config.Health.Ready))
	public.GET("/openapi.yaml", serveOpenAPI)
	public.GET("/projects", s.gate.route(ownProject(s.stores.retention)))
	// Both roles serve deletion, because its routes share their paths with routes of both.
	s.addDeletionRoutes(public)
	if s.config.Reads != nil {
		s.addReadRoutes(public)
	}
	if s.config.Lanes != nil {
		s.addIngestionRoutes(public)
		s.addCatalogRoutes(public)
		s.addMediaRoutes(public)
		s.addProvisioningRoutes(public)
	}
	return router
}

// GRPCHandler returns OTLP over gRPC, for a server that speaks HTTP/2. A unary call is a POST with one framed
// message, so it goes through the same authentication, limits and decompression as any other request.
func (s *Server) GRPCHandler() http.Handler {
	router := s.gate.newRouter()
	router.NoRoute(func(c *gin.Context) {
		replyGRPC(c, refuse(http.StatusNotFound, "Only traces, logs and metrics can be exported."))
	})
	add := func(service string, handle handler) {
		router.POST("/opentelemetry.proto.collector."+service+"/Export", s.gate.routeFor(secretKey, replyGRPC, handle))
	}
	in := s.ingestion
	add("trace.v1.TraceService", in.withinQuota(in.exportGRPC(otlp.Traces)))
	add("logs.v1.LogsService", in.withinQuota(in.exportGRPC(otlp.Logs)))
	add("metrics.v1.MetricsService", discardGRPC)
	return router
}

func (s *Server) addIngestionRoutes(public *gin.RouterGroup) {
	in := s.ingestion
	public.POST("/otel/v1/traces", s.gate.routeFor(secretKey, replyOTLP, in.withinQuota(in.postOTLP(otlp.Traces))))
	public.POST("/otel/v1/logs", s.gate.routeFor(secretKey, replyOTLP, in.withinQuota(in.postOTLP(otlp.Logs))))
	public.POST("/otel/v1/metrics", s.gate.routeFor(secretKey, replyOTLP, discardMetrics))
	public.POST("/ingestion", s.gate.routeFor(anyKey, replyJSON, in.withinQuota(in.postBatch)))
	public.POST("/scores", s.gate.routeFor(anyKey, replyJSON, in.withinQuota(in.postScores)))
	public.POST("/dataset-run-items", s.gate.route(in.withinQuota(in.postRunItem)))
}

func (s *Server) addReadRoutes(public *gin.RouterGroup) {
	reads := newReads(s.config.Reads)
	for path, route := range query.Routes {
		public.GET(path, s.gate.route(reads.answer(route)))
	}
}

func (s *Server) addCatalogRoutes(public *gin.RouterGroup) {
	limiter := new(writeLimiter)
	models := models{catalog: s.stores.catalog, table: s.stores.models, limiter: limiter}
	public.GET("/models", s.gate.route(models.list))
	public.POST("/models", s.gate.route(models.create))
	public.GET("/models/:id", s.gate.route(models.get))
	public.DELETE("/models/:id", s.gate.route(models.delete))

	configs := scoreConfigs{catalog: s.stores.catalog, table: s.stores.scoreConfigs, limiter: limiter}
	public.GET("/score-configs", s.gate.route(configs.list))
	public.POST("/score-configs", s.gate.route(configs.create))
	public.GET("/score-configs/:id", s.gate.route(configs.get))
	public.PATCH("/score-configs/:id", s.gate.route(configs.update))
}

func (s *Server) addProvisioningRoutes(public *gin.RouterGroup) {
	p := provisioning{
		gate:      s.gate,
		catalog:   s.config.Catalog,
		deletions: s.config.Deletions,
		limiter:   new(writeLimiter),
		log:       s.config.Log,
	}
	public.GET("/organizations/projects", p.route("list projects", p.listProjects))
	public.GET("/organizations/apiKeys", p.route("list keys", p.listOrganizationKeys))
	public.POST("/projects", p.route("create a project", p.createProject))
	public.PUT("/projects/:id", p.route("update a project", p.updateProject))
	public.DELETE("/projects/:id", p.route("delete a project", p.deleteProject))
	public.GET("/projects/:id/apiKeys", p.route("list keys", p.listProjectKeys))
	public.POST("/projects/:id/apiKeys", p.route("create a key", p.createKey))
	public.DELETE("/projects/:id/apiKeys/:keyId", p.route("revoke a key", p.revokeKey))
	if s.config.Postgres != nil {
		public.Any("/projects/:id/limits", referRatesToOperator)
		return
	}
	public.GET("/projects/:id/limits", p.route("read limits", p.getRates))
	public.PUT("/projects/:id/limits", p.route("set limits", p.setRates))
}

func (s *Server) addMediaRoutes(public *gin.RouterGroup) {
	if s.config.Postgres != nil {
		referToLangfuse := s.gate.route(func(*call) error { return catalog.ErrLangfuseOwns })
		public.POST("/media", referToLangfuse)
		public.Any("/media/:id", referToLangfuse)
		return
	}
	routes := mediaRoutes{
		gate:      s.gate,
		store:     s.config.Media,
		catalog:   s.stores.catalog,
		projects:  s.stores.projects,
		deletions: s.stores.deletions,
	}
	public.POST("/media", s.gate.route(routes.announce))
	public.PATCH("/media/:id", s.gate.route(routes.report))
	public.GET("/media/:id", s.gate.route(routes.get))
	public.PUT("/media/:id/content", routes.signed(http.MethodPut, routes.upload))
	public.GET("/media/:id/content", routes.signed(http.MethodGet, routes.download))
	public.HEAD("/media/:id/content", routes.signed(http.MethodGet, routes.download))
}

func (s *Server) addDeletionRoutes(public *gin.RouterGroup) {
	deletions := deletions{service: s.stores.deletions, journal: s.stores.journal, log: s.config.Log}
	public.DELETE("/traces", s.gate.route(deletions.deleteTraces))
	public.DELETE("/traces/:id", s.gate.route(deletions.deleteTrace))
	public.DELETE("/scores/:id", s.gate.route(deletions.deleteScore))
	public.DELETE("/users/:id/traces", s.gate.route(deletions.deleteUser))
	public.GET("/deletions/:id", s.gate.route(deletions.status))
}
