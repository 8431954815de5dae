// Package api is the public edge. It authenticates and validates a request, stores its events raw, produces their
// pointers, and only then answers.
package api

import (
	"cmp"
	"errors"
	"log/slog"
	"net/http"
	"runtime"
	"runtime/debug"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/api/lanes"
	"github.com/tracefold/tracefold/api/mask"
	"github.com/tracefold/tracefold/api/query"
	"github.com/tracefold/tracefold/api/sampling"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/health"
	"github.com/tracefold/tracefold/internal/pipeline/media"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
	"github.com/tracefold/tracefold/internal/rules/otlp"
	"github.com/tracefold/tracefold/internal/rules/writemode"
)

// Config is what the API works with.
type Config struct {
	Kafka      *kafka.Cluster
	ClickHouse *clickhouse.Client
	Raw        raw.Store
	Catalog    *catalog.Catalog
	Deletions  *deletion.Service
	// Lanes is nil in a process that takes no events, and Reads in one that answers no reads.
	Lanes   *lanes.Router
	Reads   *query.Service
	Health  *health.Checker
	Log     *slog.Logger
	Metrics prometheus.Registerer

	Limits   Limits
	Writes   writemode.Settings
	Sampling sampling.Rates
	// DiskFull, if set, reports whether too little space is left to take new events.
	DiskFull func() bool
	// Mask is nil unless masking is set up.
	Mask  *mask.Masker
	Media *media.Store
	// Postgres is nil unless the installation runs beside Langfuse.
	Postgres *pgxpool.Pool
}

// Server holds what the routes share.
type Server struct {
	Config
	producer *kgo.Client
	objects  raw.Writer
	markers  raw.MarkerWriter
	// publicBudget is that of callers with a public key alone, who may be anyone.
	budget, publicBudget *budget
	// decoders holds a token for each request that is being decoded, which takes many times its size in memory.
	decoders chan struct{}
	// lookups holds a token for each check of a public key's scores.
	lookups     chan struct{}
	lastArrival atomic.Int64
	// writeLimits holds a *rate.Limiter for each project that has written to the catalog.
	writeLimits sync.Map

	requests, events, paths *prometheus.CounterVec
	duration                *prometheus.HistogramVec
}

// New returns a server, which the caller closes once no request is under way.
func New(config Config) (*Server, error) {
	producer, err := config.Kafka.Client(kafka.Impatient(2 * storeTimeout)...)
	if err != nil {
		return nil, err
	}
	metrics := promauto.With(config.Metrics)
	s := &Server{
		Config: config, producer: producer, objects: raw.Writer{Objects: config.Raw.Objects},
		markers: raw.MarkerWriter{Store: config.Raw, Log: config.Log},
		budget:  newBudget(config.Limits.InFlightBytes), publicBudget: newBudget(publicInFlightBytes),
		decoders: make(chan struct{}, 2*runtime.GOMAXPROCS(0)), lookups: make(chan struct{}, protectionLookups),
		requests: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "tracefold_api_requests_total", Help: "Requests, by route and HTTP status.",
		}, []string{"route", "status"}),
		events: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "tracefold_api_events_total",
			Help: "Events, spans and log records that were accepted, refused, sampled out or discarded.",
		}, []string{"protocol", "outcome"}),
		paths: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "tracefold_api_otlp_paths_total", Help: "OTLP requests, by the write path that was chosen.",
		}, []string{"path"}),
		duration: metrics.NewHistogramVec(prometheus.HistogramOpts{
			Name: "tracefold_api_request_seconds", Help: "Time from a request's headers to its answer.",
		}, []string{"route"}),
	}
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "tracefold_api_bytes_in_flight", Help: "Bytes of the requests that are under way.",
	}, func() float64 { return float64(s.budget.total() + s.publicBudget.total()) })
	return s, nil
}

// Close stores the markers that wait, and releases the connections to Kafka.
func (s *Server) Close() {
	s.markers.Flush()
	s.producer.Close()
}

func (s *Server) router() *gin.Engine {
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.HandleMethodNotAllowed, router.RedirectTrailingSlash, router.RemoveExtraSlash = true, false, true
	router.UseEscapedPath, router.UnescapePathValues = true, false
	router.Use(s.observe)
	return router
}

// Handler returns the routes of the public port.
func (s *Server) Handler() http.Handler {
	router := s.router()
	router.Use(allowAnyOrigin)
	router.NoRoute(func(c *gin.Context) {
		replyJSON(c, refuse(http.StatusNotFound, "There is no such route in the roles of this process."))
	})
	router.NoMethod(func(c *gin.Context) {
		replyJSON(c, refuse(http.StatusMethodNotAllowed, "Method not allowed, or not in the roles of this process"))
	})

	public := router.Group("/api/public")
	public.GET("/health", gin.WrapF(s.Health.Health))
	public.GET("/ready", gin.WrapF(s.Health.Ready))
	public.GET("/projects", s.route(secretKey, replyJSON, s.getProjects))

	s.deleteRoutes(public)
	if s.Reads != nil {
		s.readRoutes(public)
	}
	if s.Lanes != nil {
		s.ingestionRoutes(public)
	}
	return router
}

// ingestionRoutes are those of the role api.
func (s *Server) ingestionRoutes(public *gin.RouterGroup) {
	public.POST("/otel/v1/traces", s.route(secretKey, replyOTLP, s.withinQuota(s.postOTLP(otlp.Traces))))
	public.POST("/otel/v1/logs", s.route(secretKey, replyOTLP, s.withinQuota(s.postOTLP(otlp.Logs))))
	public.POST("/otel/v1/metrics", s.route(secretKey, replyOTLP, s.postMetrics))
	public.POST("/ingestion", s.route(anyKey, replyJSON, s.withinQuota(s.postBatch)))
	public.POST("/scores", s.route(anyKey, replyJSON, s.withinQuota(s.postScores)))

	public.POST("/dataset-run-items", s.route(secretKey, replyJSON, s.withinQuota(s.postRunItem)))
	public.GET("/models", s.route(secretKey, replyJSON, s.listModels))
	public.POST("/models", s.route(secretKey, replyJSON, s.createModel))
	public.GET("/models/:id", s.route(secretKey, replyJSON, s.getModel))
	public.DELETE("/models/:id", s.route(secretKey, replyJSON, s.deleteModel))

	public.GET("/score-configs", s.route(secretKey, replyJSON, s.listScoreConfigs))
	public.POST("/score-configs", s.route(secretKey, replyJSON, s.createScoreConfig))
	public.GET("/score-configs/:id", s.route(secretKey, replyJSON, s.getScoreConfig))
	public.PATCH("/score-configs/:id", s.route(secretKey, replyJSON, s.updateScoreConfig))

	s.mediaRoutes(public)
}

// call is an authenticated request.
type call struct {
	*gin.Context
	caller
	// held is the call's share of budget, and maxBytes the limit on its body.
	budget                    *budget
	held, maxBytes, firstRead int
}

// route wraps a handler in authentication, and answers its error in the route's own form.
func (s *Server) route(needs access, reply func(*gin.Context, *refusal), handle func(*call) error) gin.HandlerFunc {
	return func(c *gin.Context) {
		ctx, span := telemetry.Start(c.Request.Context(), c.Request.Method+" "+c.FullPath())
		defer span.End()
		c.Request = c.Request.WithContext(ctx)
		who, err := s.authenticate(c.Request, needs)
		span.SetAttributes(telemetry.Project.String(who.project.ID))
		if err == nil {
			this := &call{Context: c, caller: who, budget: s.budget, maxBytes: s.Limits.RequestBytes, firstRead: firstRead}
			if who.publicOnly {
				this.budget, this.maxBytes, this.firstRead = s.publicBudget, min(this.maxBytes, publicRequestBytes), publicFirstRead
			}
			defer func() { this.budget.release(who.project.ID, this.held) }()
			err = handle(this)
		}
		if err == nil {
			return
		}
		if errors.Is(err, catalog.ErrLangfuseOwns) {
			err = refuse(http.StatusMethodNotAllowed, "Send this request to Langfuse: %v.", err)
		}
		refused, ok := errors.AsType[*refusal](err)
		if !ok {
			// Any other error is of a store that we depend on. The client keeps its events and tries again.
			if c.Request.Context().Err() == nil {
				s.Log.Warn("cannot serve a request", "route", c.FullPath(), "project", who.project.ID, "error", err)
			}
			telemetry.Fail(c.Request.Context(), "serve", err)
			refused = refuse(http.StatusServiceUnavailable, "A server behind Tracefold has failed or does not answer. Send the request again.")
		}
		if refused.status == http.StatusServiceUnavailable || refused.status == http.StatusTooManyRequests {
			c.Header("Retry-After", strconv.Itoa(int(cmp.Or(refused.retryAfter, 2*time.Second).Seconds())))
		}
		reply(c, refused)
	}
}

// observe counts a request, and answers a panic without logging the request, which holds secrets.
func (s *Server) observe(c *gin.Context) {
	began := time.Now()
	defer func() {
		if recover() != nil {
			s.Log.Error("a request made the API fail", "route", c.FullPath(), "stack", string(debug.Stack()))
			replyJSON(c, refuse(http.StatusInternalServerError, "Internal Server Error"))
		}
		status := c.Writer.Status()
		if meant := c.GetInt(meantStatus); meant != 0 {
			status = meant
		}
		s.requests.WithLabelValues(c.FullPath(), strconv.Itoa(status)).Inc()
		s.duration.WithLabelValues(c.FullPath()).Observe(time.Since(began).Seconds())
	}()
	c.Next()
}

// allowAnyOrigin lets browsers send scores. No cookie is involved, so an origin gains nothing without a key.
func allowAnyOrigin(c *gin.Context) {
	c.Header("Access-Control-Allow-Origin", "*")
	c.Header("X-Content-Type-Options", "nosniff")
	if c.Request.Method == http.MethodOptions {
		c.Header("Access-Control-Allow-Methods", "GET, POST, PUT, PATCH, DELETE")
		c.Header("Access-Control-Allow-Headers", c.GetHeader("Access-Control-Request-Headers"))
		c.Header("Access-Control-Max-Age", "7200")
		c.AbortWithStatus(http.StatusNoContent)
	}
}

func (s *Server) getProjects(c *call) error {
	project := gin.H{
		"id": c.project.ID, "name": c.project.Name, "metadata": gin.H{},
		"organization": gin.H{"id": c.project.Organization.ID, "name": c.project.Organization.Name},
	}
	if days, set := s.Catalog.Deletions.Retention.Get(c.project.ID); set {
		project["retentionDays"] = days
	}
	c.JSON(http.StatusOK, gin.H{"data": []gin.H{project}})
	return nil
}
