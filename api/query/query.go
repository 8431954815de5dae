// Package query answers the read API from the tables. Each answer is of one project, counts a span once, and is
// bounded in time and memory.
package query

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/semaphore"

	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/rules/pricing"
)

const (
	// A process answers only so many requests at once, and one project cannot take all of these slots.
	maxReads        = 4
	maxProjectReads = 3
	// slotWait is how long a request waits for a slot.
	slotWait = 10 * time.Second
	// maxRows bounds the spans or scores in one answer.
	maxRows = 50_000
)

// Limits bound one request.
type Limits struct {
	Timeout time.Duration
	// MemoryBytes is what ClickHouse may use for a statement, and AnswerBytes what it may return.
	MemoryBytes, AnswerBytes int
}

// DefaultLimits have Langfuse's size of an answer.
var DefaultLimits = Limits{Timeout: 30 * time.Second, MemoryBytes: 1 << 30, AnswerBytes: 80_000_000}

// Config is what the service works with.
type Config struct {
	ClickHouse *clickhouse.Client
	Prices     func() *pricing.Book
	// StoredIDs returns user or session ids together with the pseudonyms that masking gives them. It may be nil.
	StoredIDs func(projectID string, ids ...string) []string
	// CheckReadable fails while a project's deleted rows may be back in the tables. It may be nil.
	CheckReadable func(ctx context.Context, projectID string) error
	Metrics       prometheus.Registerer
	Limits        Limits
	// NoEvents says that the write mode leaves the events tables empty.
	NoEvents bool
}

// Service is safe for concurrent use.
type Service struct {
	Config
	slots *semaphore.Weighted
	// projectSlots holds a *semaphore.Weighted for each project that has read.
	projectSlots    sync.Map
	outsideLookback *prometheus.CounterVec
}

// New registers the service's metrics.
func New(config Config) *Service {
	return &Service{
		Config: config,
		slots:  semaphore.NewWeighted(maxReads),
		outsideLookback: promauto.With(config.Metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "tracefold_query_outside_lookback_total",
			Help: "Spans and scores of traces fetched by id that lie outside a lookback window.",
		}, []string{"window"}),
	}
}

// Refusal is an error that is meant for the client. Any other error is ClickHouse's.
type Refusal struct {
	Status  int
	Message string
	// Parameter names the parameter that has the wrong form, if that is the cause.
	Parameter string
	// Name is what Langfuse's clients know the error by, where the status does not say.
	Name string
}

func (r *Refusal) Error() string { return r.Message }

func refuse(status int, format string, args ...any) *Refusal {
	return &Refusal{Status: status, Message: fmt.Sprintf(format, args...)}
}

// Question is one request: its project, the id in its path if it has one, and its parameters.
type Question struct {
	ProjectID, ID string
	Values        url.Values
}

// Route answers one kind of question. An answer that is a json.RawMessage is sent as it is.
type Route func(context.Context, *request) (any, error)

// Routes are those of Langfuse's API, by their paths under /api/public.
var Routes = map[string]Route{
	"/v2/observations":  listSpans,
	"/v2/metrics":       getMetrics,
	"/metrics/daily":    getDailyMetrics,
	"/v3/scores":        listScoresV3,
	"/v2/scores":        scoresV2.list,
	"/v2/scores/:id":    scoresV2.get,
	"/scores":           scoresV1.list,
	"/scores/:id":       scoresV1.get,
	"/traces":           listTraces,
	"/traces/:id":       getTrace,
	"/sessions":         listSessions,
	"/sessions/:id":     getSession,
	"/observations":     listObservations,
	"/observations/:id": getObservation,
}

var errTooManyReads = refuse(http.StatusTooManyRequests,
	"Too many reads are under way: the limit is %d at once for a project. Ask again.", maxProjectReads)

// Answer returns the JSON that answers a question.
func (s *Service) Answer(ctx context.Context, route Route, q Question) ([]byte, error) {
	if s.CheckReadable != nil {
		if err := s.CheckReadable(ctx, q.ProjectID); err != nil {
			return nil, refuse(http.StatusServiceUnavailable, "Try again soon: %v", err)
		}
	}
	projectSlots, _ := s.projectSlots.LoadOrStore(q.ProjectID, semaphore.NewWeighted(maxProjectReads))
	waiting, stopWaiting := context.WithTimeout(ctx, slotWait)
	defer stopWaiting()
	for _, slots := range []*semaphore.Weighted{projectSlots.(*semaphore.Weighted), s.slots} {
		if slots.Acquire(waiting, 1) != nil {
			return nil, cmp.Or[error](ctx.Err(), errTooManyReads)
		}
		defer slots.Release(1)
	}
	ctx, cancel := context.WithTimeout(ctx, s.Limits.Timeout)
	defer cancel()
	r := newRequest(s, q)
	answer, err := route(ctx, r)
	if err != nil {
		return nil, r.explain(err)
	}
	if encoded, isEncoded := answer.(json.RawMessage); isEncoded {
		return encoded, nil
	}
	return json.Marshal(answer)
}

// explain turns a limit that was reached into a refusal.
func (r *request) explain(err error) error {
	if refused, ok := errors.AsType[*Refusal](err); ok {
		return refused
	}
	const timeExceeded, memoryExceeded, resultTooLarge = 159, 241, 396
	code := clickhouse.Code(err)
	switch {
	case code == timeExceeded || errors.Is(err, context.DeadlineExceeded):
		return overLimit("Request timed out", "The read took longer than the limit of %s.", r.Limits.Timeout)
	case code == memoryExceeded:
		return overLimit("Request timed out",
			"The read needs more memory than the limit of %d bytes.", r.Limits.MemoryBytes)
	case code == resultTooLarge:
		return r.tooLarge()
	default:
		return errors.New(clickhouse.Redact(err))
	}
}

func overLimit(name, format string, args ...any) error {
	refused := refuse(http.StatusUnprocessableEntity, format, args...)
	refused.Message += " Ask for a shorter range of time, fewer fields or a smaller page."
	refused.Name = name
	return refused
}

func (r *request) tooLarge() error {
	return overLimit("PayloadTooLargeError",
		"The answer is larger than the limit of %d bytes or %d rows.", r.Limits.AnswerBytes, r.maxRows)
}

// settings hold a statement to the limits. They also let inserts go first, and make FINAL look at every version of a
// row that an index has found. A list does not read ahead, because its page is usually full after one block of a part.
// One row more than the limit tells a route that a page is not the last.
func (r *request) settings() string {
	return fmt.Sprintf(` SETTINGS max_execution_time = %g, max_memory_usage = %d,
		max_bytes_before_external_group_by = %d, max_result_bytes = %d, max_result_rows = %d,
		max_threads = 4, os_thread_priority = 10,
		use_skip_indexes_if_final = 1, use_skip_indexes_if_final_exact_mode = 1,
		do_not_merge_across_partitions_select_final = 1, read_in_order_use_buffering = 0,
		join_use_nulls = 0, output_format_json_quote_64bit_integers = 0`,
		r.Limits.Timeout.Seconds(), r.Limits.MemoryBytes, r.Limits.MemoryBytes/3, r.Limits.AnswerBytes, r.maxRows+1)
}

// fetch runs a statement on the logical tables, unless a parameter has been rejected.
func fetch[T any](ctx context.Context, r *request, sql string, tables ...clickhouse.Table) ([]T, error) {
	if r.invalid != nil {
		return nil, r.invalid
	}
	routed := chooseTables(sql)
	if r.NoEvents && routed != sql {
		return nil, refuse(http.StatusNotFound,
			"This route reads the events tables, which the write mode legacy leaves empty.")
	}
	return clickhouse.Select[T](r.parameters.Attach(ctx), r.ClickHouse, routed+r.settings(), tables...)
}
