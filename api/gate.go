package api

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"runtime"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tracefold/tracefold/internal/base/fair"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
)

// gate stands before every route. It authenticates a request, bounds its memory and CPU, and answers its error.
type gate struct {
	keys     authenticator
	limits   Limits
	diskFull func() bool
	log      *slog.Logger

	// Callers with a public key alone may be anyone, so they have an allowance of their own.
	secretAllowance, publicAllowance allowance
	// computeSlots shares the cores between the projects.
	computeSlots *fair.Slots
	// charge, if set, is told what each request has cost.
	charge func(projectID string, cpu time.Duration, memoryBytes int, now time.Time)

	requests *prometheus.CounterVec
	duration *prometheus.HistogramVec
}

func newGate(config Config, keys authenticator) *gate {
	metrics := promauto.With(config.Metrics)
	g := &gate{
		keys:     keys,
		limits:   config.Limits,
		diskFull: config.DiskFull,
		log:      config.Log,
		secretAllowance: allowance{
			budget:    newBudget(config.Limits.MemoryBytes),
			maxBytes:  config.Limits.RequestBytes,
			firstRead: secretFirstRead,
		},
		publicAllowance: allowance{
			budget:    newBudget(config.Limits.MemoryBytes / publicMemoryDivisor),
			maxBytes:  min(config.Limits.RequestBytes, publicRequestBytes),
			firstRead: publicFirstRead,
		},
		computeSlots: fair.New(2*runtime.GOMAXPROCS(0), 2*runtime.GOMAXPROCS(0)),
		requests: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "tracefold_api_requests_total", Help: "Requests, by route and HTTP status.",
		}, []string{"route", "status"}),
		duration: metrics.NewHistogramVec(prometheus.HistogramOpts{
			Name: "tracefold_api_request_seconds", Help: "Time from a request's headers to its answer.",
		}, []string{"route"}),
	}
	if config.Limits.InFlightBytes > 0 {
		g.secretAllowance.bodies = newBudget(config.Limits.InFlightBytes)
	}
	if config.Lanes != nil {
		g.charge = config.Lanes.Charge
	}
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "tracefold_api_bytes_in_flight", Help: "Memory held by the requests that are under way.",
	}, func() float64 { return float64(g.secretAllowance.budget.total() + g.publicAllowance.budget.total()) })
	return g
}

func (g *gate) newRouter() *gin.Engine {
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.HandleMethodNotAllowed = true
	router.RedirectTrailingSlash = false
	router.RemoveExtraSlash = true
	// Routes match the escaped path, so that an id may hold a slash.
	router.UseEscapedPath = true
	router.UnescapePathValues = false
	router.Use(g.observe)
	return router
}

// call is an authenticated request.
type call struct {
	*gin.Context
	caller
	allowance
	gate *gate
	// began is when the request's headers came.
	began time.Time
	// ctx ends when the client hangs up, or at the deadline that a step has set for the rest of the call.
	ctx context.Context
	usage
}

// handler answers a call, or returns an error for the gate to answer.
type handler func(*call) error

// replier writes a refusal in the form that a route's clients read.
type replier func(*gin.Context, *refusal)

// route is routeFor for the usual route, which needs the secret key and answers in JSON.
func (g *gate) route(handle handler) gin.HandlerFunc { return g.routeFor(secretKey, replyJSON, handle) }

func (g *gate) routeFor(needs access, reply replier, handle handler) gin.HandlerFunc {
	return func(request *gin.Context) {
		began := time.Now()
		ctx, span := telemetry.Start(request.Request.Context(), request.Request.Method+" "+request.FullPath())
		defer span.End()
		caller, err := g.authenticate(ctx, request.Request, needs)
		span.SetAttributes(telemetry.Project.String(caller.project.ID))
		if err != nil {
			reply(request, g.refusalFor(ctx, request, "", err))
			return
		}
		c := &call{Context: request, caller: caller, allowance: g.secretAllowance, gate: g, began: began, ctx: ctx}
		if caller.publicOnly {
			c.allowance = g.publicAllowance
		}
		defer g.settle(c)
		if err := handle(c); err != nil {
			reply(request, g.refusalFor(ctx, request, caller.project.ID, err))
		}
	}
}

// settle gives back what a call holds, and charges its project for the body that it has sent.
func (g *gate) settle(c *call) {
	if g.charge != nil && c.bodyBytes > 0 && c.project.ID != "" {
		g.charge(c.project.ID, c.computed, c.peakBytes, time.Now())
	}
	c.release()
}

// refusalFor returns the answer to a request's error, and sets Retry-After if the client should send it again.
func (g *gate) refusalFor(ctx context.Context, request *gin.Context, projectID string, err error) *refusal {
	if errors.Is(err, catalog.ErrLangfuseOwns) {
		return refuse(http.StatusMethodNotAllowed, "Send this request to Langfuse: %v.", err)
	}
	refused, ok := errors.AsType[*refusal](err)
	if !ok {
		// Any other error comes from a server that we depend on. The client keeps its events and tries again.
		if ctx.Err() == nil {
			g.log.Warn("cannot serve a request", "route", request.FullPath(), "project", projectID, "error", err)
		}
		telemetry.Fail(ctx, "serve", err)
		refused = refuse(http.StatusServiceUnavailable,
			"A server behind Tracefold has failed or does not answer. Send the request again.")
	}
	if refused.status == http.StatusServiceUnavailable || refused.status == http.StatusTooManyRequests {
		wait := cmp.Or(refused.retryAfter, time.Second)
		request.Header("Retry-After", strconv.Itoa(int(wait.Seconds())))
	}
	return refused
}

// observe counts a request. It answers a panic without logging the request, which holds secrets.
func (g *gate) observe(c *gin.Context) {
	began := time.Now()
	defer func() {
		if recover() != nil {
			g.log.Error("a request made the API fail", "route", c.FullPath(), "stack", string(debug.Stack()))
			replyJSON(c, refuse(http.StatusInternalServerError, "Internal Server Error"))
		}
		status := cmp.Or(c.GetInt(httpStatusKey), c.Writer.Status())
		g.requests.WithLabelValues(c.FullPath(), strconv.Itoa(status)).Inc()
		g.duration.WithLabelValues(c.FullPath()).Observe(time.Since(began).Seconds())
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

// pathID returns the id in the request's path.
func (c *call) pathID() string {
	id, _ := url.PathUnescape(c.Param("id")) // The server has refused a path with a bad escape.
	return id
}

// setDeadline bounds all further steps of the call.
func (c *call) setDeadline(deadline time.Time) {
	ctx, cancel := context.WithDeadline(c.ctx, deadline)
	// The server ends the request's context once the handler has returned.
	context.AfterFunc(ctx, cancel)
	c.ctx = ctx
}
