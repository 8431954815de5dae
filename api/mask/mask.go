// Package mask removes sensitive data before anything is stored: first through a callback service, which sees the
// request as it came, and then by rules, which therefore hold whatever the callback does.
package mask

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/otlp"
)

// storeReserve is the end of a request's time, which the callback may not use.
const storeReserve = time.Second

// Masker applies the callback and the rules.
type Masker struct {
	callback  *Callback
	rules     *Rules
	pseudonym Pseudonym
	client    *http.Client
	log       *slog.Logger

	calls, failures     *prometheus.CounterVec
	dropped, redactions prometheus.Counter
	seconds             prometheus.Histogram
}

// New returns a masker. The callback, which must be valid, or the rules may be nil.
func New(
	callback *Callback, rules *Rules, pseudonym Pseudonym, log *slog.Logger, registry prometheus.Registerer,
) *Masker {
	metrics := promauto.With(registry)
	m := &Masker{
		callback:  callback,
		rules:     rules,
		pseudonym: pseudonym,
		client:    newClient(),
		log:       log,
		calls: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "tracefold_masking_calls_total", Help: "Tries of the masking callback, by outcome.",
		}, []string{"outcome"}),
		failures: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "tracefold_masking_failures_total",
			Help: "Requests for which every try failed, by whether they were refused or let through.",
		}, []string{"action"}),
		dropped: metrics.NewCounter(prometheus.CounterOpts{
			Name: "tracefold_masking_dropped_total", Help: "Spans and events that the callback took out.",
		}),
		redactions: metrics.NewCounter(prometheus.CounterOpts{
			Name: "tracefold_masking_redactions_total", Help: "Values and parts of values that the rules replaced.",
		}),
		seconds: metrics.NewHistogram(prometheus.HistogramOpts{
			Name: "tracefold_masking_call_seconds", Help: "Time that a try of the masking callback took.",
		}),
	}
	// An alert on an increase misses the first failure of a series that did not exist.
	m.failures.WithLabelValues("refused")
	m.failures.WithLabelValues("let_through")
	return m
}

// HasCallback reports whether masking waits for another service.
func (m *Masker) HasCallback() bool { return m.callback != nil }

// Request is the ingestion request whose content is masked.
type Request struct {
	OrgID, ProjectID string
	Header           http.Header
	Sender           row.Attribution
	// MaxBytes bounds the content in each of its forms. Past it, the error is otlp.ErrTooLarge.
	MaxBytes int
	// Compute runs work that needs a core. Nothing waits for the callback inside it.
	Compute func(work func() error) error
	// Hold reserves memory that the request keeps while it waits.
	Hold func(bytes int) error
}

// Spans returns the masked export, in which spans that the callback took out count as rejected.
// After an error nothing may be stored.
func (m *Masker) Spans(ctx context.Context, request *Request, export *otlp.Export) (*otlp.Export, error) {
	return m.mask(ctx, request, export, spanIdentityKeys)
}

func (m *Masker) mask(
	ctx context.Context, request *Request, export *otlp.Export, keys identityKeys,
) (*otlp.Export, error) {
	// Pseudonyms are made of the ids in these traces.
	sent := slices.Clone(export.Traces)
	export, err := m.throughCallback(ctx, request, export)
	if err != nil {
		return nil, err
	}
	if m.callback != nil && m.callback.KeepIDs {
		sent = slices.Clone(export.Traces)
	}
	return export, request.Compute(func() error {
		if err := m.redact(request, export); err != nil {
			return err
		}
		return m.addPseudonyms(sent, export.Traces, keys, request)
	})
}

func (m *Masker) redact(request *Request, export *otlp.Export) error {
	if m.rules == nil {
		return nil
	}
	r := &redactor{Rules: m.rules}
	defer func() { m.redactions.Add(float64(r.redactions)) }()
	return export.Redact(r, request.MaxBytes)
}

func (m *Masker) throughCallback(ctx context.Context, request *Request, export *otlp.Export) (*otlp.Export, error) {
	if m.callback == nil || len(export.Traces) == 0 {
		return export, nil
	}
	var body []byte
	err := request.Compute(func() (err error) {
		body, err = export.JSON(request.MaxBytes)
		if err != nil {
			return err
		}
		// The reply is about as long, and the payloads are made of it.
		return request.Hold(3 * len(body))
	})
	if err != nil {
		return nil, err
	}
	var masked *otlp.Export
	err = m.call(ctx, request, body, func(reply []byte) error {
		return request.Compute(func() (err error) {
			masked, err = export.Revise(reply, request.MaxBytes)
			if err != nil {
				return &failure{"shape", "its reply has the wrong shape: " + err.Error()}
			}
			return nil
		})
	})
	_, failed := errors.AsType[*failure](err)
	switch {
	case err == nil:
		m.dropped.Add(float64(masked.Rejected - export.Rejected))
		return masked, nil
	case failed && m.callback.FailOpen:
		m.failures.WithLabelValues("let_through").Inc()
		m.log.Warn("failing open: a request goes on without the callback's masking",
			"project", request.ProjectID, "error", err)
		return export, nil
	case failed:
		m.failures.WithLabelValues("refused").Inc()
	}
	return nil, err
}
