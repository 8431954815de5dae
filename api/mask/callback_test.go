package mask

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	model "github.com/prometheus/client_model/go"
	"google.golang.org/protobuf/proto"

	"github.com/tracefold/tracefold/internal/rules/otlp"
)

type watched struct {
	*Masker
	logged *bytes.Buffer
}

func newMasker(callback *Callback, rules *Rules) watched {
	logged := new(bytes.Buffer)
	return watched{
		New(callback, rules, alias, slog.New(slog.NewTextHandler(logged, nil)), prometheus.NewRegistry()), logged,
	}
}

type handler func(w http.ResponseWriter, r *http.Request, body string)

// calling returns a masker whose callback has credentials in each place that a URL has for them.
func calling(t *testing.T, handle handler) watched {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handle(w, r, string(must(io.ReadAll(r.Body))))
	}))
	t.Cleanup(server.Close)
	return newMasker(&Callback{
		URL:     strings.Replace(server.URL, "//", "//hunter2:hunter2@", 1) + "/hunter2?token=hunter2",
		Timeout: time.Minute, Retries: 1,
		Headers: []string{"x-tenant", "X-Absent", "x-langfuse-project-id", "content-encoding"},
	}, nil)
}

func echo(w http.ResponseWriter, _ *http.Request, body string) { _, _ = io.WriteString(w, body) }

func replacing(pairs ...string) handler {
	return func(w http.ResponseWriter, r *http.Request, body string) {
		echo(w, r, strings.NewReplacer(pairs...).Replace(body))
	}
}

func newRequest() *Request {
	return &Request{
		OrgID: "org", ProjectID: "project", MaxBytes: roomy,
		Header: http.Header{
			"X-Tenant": {"hunter2"}, "Authorization": {"keys"}, "X-Langfuse-Project-Id": {"forged"},
			"Content-Encoding": {"gzip"},
		},
		Compute: func(work func() error) error { return work() }, Hold: func(int) error { return nil },
	}
}

func secretSpan() *otlp.Export {
	return must(otlp.SplitProto(must(proto.Marshal(spansWith(1,
		map[string]string{"input": "hunter2 ann@shop.example"}))), roomy))
}

func inputOf(e *otlp.Export) string {
	return must(otlp.Decode(e.Traces[0].Payload))[0].Attributes.Get("input").Str()
}

func TestCallbackThenRules(t *testing.T) {
	var computing atomic.Bool
	var tries atomic.Int32
	m := calling(t, func(w http.ResponseWriter, r *http.Request, body string) {
		user, _, _ := r.BasicAuth()
		got := []string{r.Method, user}
		for _, name := range []string{
			"Content-Type", "X-Langfuse-Org-Id", "X-Langfuse-Project-Id", "X-Tenant", "X-Absent", "Content-Encoding",
			"Idempotency-Key",
		} {
			got = append(got, r.Header.Values(name)...)
		}
		if strings.Join(got, " ") != "POST hunter2 application/json org project hunter2" ||
			!strings.Contains(body, "ann@") || computing.Load() {
			t.Errorf("got %q and %s; computing: %v", got, body, computing.Load())
		}
		if tries.Add(1) == 1 {
			w.WriteHeader(http.StatusBadGateway)
		}
		replacing("hunter2", "***")(w, r, body)
	})
	m.rules = usualRules
	request := newRequest()
	request.Compute = func(work func() error) error {
		computing.Store(true)
		defer computing.Store(false)
		return work()
	}
	if got := inputOf(must(m.Spans(t.Context(), request, secretSpan()))); got != "*** "+marker {
		t.Errorf("got %q", got)
	}
	for _, counter := range []prometheus.Counter{
		m.calls.WithLabelValues("status"), m.calls.WithLabelValues("ok"), m.redactions,
	} {
		if got := countOf(counter); got != 1 {
			t.Errorf("%s is %v", counter.Desc(), got)
		}
	}
}

func TestFailures(t *testing.T) {
	for name, c := range map[string]struct {
		outcome string
		handle  handler
	}{
		"error": {"status", func(w http.ResponseWriter, _ *http.Request, body string) {
			http.Error(w, body, http.StatusBadRequest)
		}},
		"redirect": {"status", func(w http.ResponseWriter, r *http.Request, body string) {
			if r.URL.Path == "/elsewhere" {
				echo(w, r, body)
				return
			}
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		}},
		"silence": {"timeout", func(_ http.ResponseWriter, r *http.Request, _ string) { <-r.Context().Done() }},
		"not HTTP": {"network", func(w http.ResponseWriter, _ *http.Request, body string) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(conn, body+"\r\n\r\n")
			_ = conn.Close()
		}},
		"padded": {"too_large", func(w http.ResponseWriter, r *http.Request, body string) {
			echo(w, r, body+strings.Repeat(" ", 2<<20))
		}},
		"not JSON": {"shape", replacing(`"hunter2`, `hunter2`)},
		"empty":    {"shape", func(w http.ResponseWriter, r *http.Request, _ string) { echo(w, r, "[]") }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := calling(t, c.handle)
			if m.rules = usualRules; c.outcome == "timeout" {
				m.callback.Timeout = 20 * time.Millisecond
			}
			_, err := m.Spans(t.Context(), newRequest(), secretSpan())
			if err == nil || strings.Contains(err.Error(), "hunter2") {
				t.Fatalf("got %v", err)
			}
			m.callback.FailOpen = true
			if got := inputOf(must(m.Spans(t.Context(), newRequest(), secretSpan()))); got != "hunter2 "+marker {
				t.Errorf("failing open gave %q", got)
			}
			if log := m.logged.String(); !strings.Contains(log, "failing open") || strings.Contains(log, "hunter2") {
				t.Errorf("logged %q", log)
			}
			for counter, want := range map[prometheus.Counter]float64{
				m.calls.WithLabelValues(c.outcome): 4, m.failures.WithLabelValues("refused"): 1,
				m.failures.WithLabelValues("let_through"): 1,
			} {
				if got := countOf(counter); got != want {
					t.Errorf("%s is %v, want %v", counter.Desc(), got, want)
				}
			}
		})
	}
}

func TestTriesEndWithTheRequestsTime(t *testing.T) {
	m := calling(t, func(_ http.ResponseWriter, r *http.Request, _ string) { <-r.Context().Done() })
	m.callback.Retries = 1000
	ctx, cancel := context.WithTimeout(t.Context(), storeReserve+50*time.Millisecond)
	defer cancel()
	_, err := m.Spans(ctx, newRequest(), secretSpan())
	if err == nil || countOf(m.calls.WithLabelValues("timeout")) > 1 {
		t.Errorf("got %v", err)
	}
}

func TestOnlyTheCallbacksFailureFailsOpen(t *testing.T) {
	m, full := calling(t, echo), errors.New("full")
	m.callback.FailOpen = true
	request := newRequest()
	request.Hold = func(int) error { return full }
	if _, err := m.Spans(t.Context(), request, secretSpan()); !errors.Is(err, full) {
		t.Errorf("without memory: %v", err)
	}
	request.MaxBytes = 10
	if _, err := m.Spans(t.Context(), request, secretSpan()); !errors.Is(err, otlp.ErrTooLarge) {
		t.Errorf("too large: %v", err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), storeReserve/2)
	defer cancel()
	if _, err := m.Spans(ctx, newRequest(), secretSpan()); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("without time: %v", err)
	}
}

func countOf(counter prometheus.Counter) float64 {
	var metric model.Metric
	_ = counter.Write(&metric)
	return metric.GetCounter().GetValue()
}
