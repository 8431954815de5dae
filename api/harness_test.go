package api

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"

	"github.com/tracefold/tracefold/api/lanes"
	"github.com/tracefold/tracefold/api/mask"
	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/media"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/rules/otlp"
	"github.com/tracefold/tracefold/internal/rules/pricing"
	"github.com/tracefold/tracefold/internal/rules/scoreconfig"
)

func TestMain(m *testing.M) {
	// The compressor makes its channels on first use, and those must not belong to one test's synctest bubble.
	new(raw.Object).Add(new(avro.Pointer), []byte("warm"))
	goleak.VerifyTestMain(m)
}

// secret is in every sample request, and is what the masking rules remove.
const secret = "ann@shop.example"

var errOutage = errors.New("connection refused")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// harness is a server over stores in memory.
type harness struct {
	t         *testing.T
	server    *Server
	http      http.Handler
	grpc      http.Handler
	bucket    *fakeBucket
	kafka     *fakeKafka
	catalog   *fakeCatalog
	datasets  *fakeDatasets
	deletions *fakeDeletions
	projects  fakeTable[catalog.Project]
}

func newHarness(t *testing.T, options ...func(*Config)) *harness {
	h := &harness{
		t:         t,
		bucket:    new(fakeBucket),
		kafka:     new(fakeKafka),
		catalog:   &fakeCatalog{models: fakeTable[pricing.Model]{}},
		datasets:  new(fakeDatasets),
		deletions: new(fakeDeletions),
		projects:  fakeTable[catalog.Project]{"shop": {ID: "shop"}},
	}
	config := Config{
		Raw:     raw.Store{Objects: h.bucket},
		Lanes:   lanes.New(lanes.Config{Orders: h.catalog, Peers: func() int { return 1 }}),
		Media:   media.New(media.Config{Objects: h.bucket, Prefix: "media/", Extract: true, MaxBytes: 1 << 20}),
		Log:     slog.New(slog.DiscardHandler),
		Metrics: prometheus.NewRegistry(),
		Limits:  DefaultLimits,
	}
	for _, option := range options {
		option(&config)
	}
	h.server = newServer(config, stores{
		catalog:      h.catalog,
		projects:     h.projects,
		retention:    fakeTable[int]{},
		models:       h.catalog.models,
		scoreConfigs: fakeTable[scoreconfig.Config]{},
		producer:     h.kafka,
		tables:       fakeRows{},
		datasets:     h.datasets,
		deletions:    h.deletions,
		journal:      h.deletions,
	}, func() {})
	t.Cleanup(h.server.Close)
	h.http = h.server.Handler()
	h.grpc = h.server.GRPCHandler()
	return h
}

// masking turns on rules, and the callback if that is not nil.
func masking(rules string, callback *mask.Callback) func(*Config) {
	pseudonym := func(_, _ string) string { return "pseudonym" }
	return func(config *Config) {
		config.Mask = mask.New(callback, must(mask.ParseRules(rules)), pseudonym, config.Log, config.Metrics)
	}
}

// request returns one of the project "shop". A path that starts with a slash lies under /api/public.
func request(method, path, body string) *http.Request {
	if strings.HasPrefix(path, "/") {
		path = "/api/public" + path
	}
	r := httptest.NewRequest(method, path, strings.NewReader(body))
	r.Header.Set("Content-Type", "application/json")
	r.SetBasicAuth("pk-shop", "sk-shop")
	return r
}

func post(path, body string) *http.Request { return request(http.MethodPost, path, body) }

func with(r *http.Request, header, value string) *http.Request {
	r.Header.Set(header, value)
	return r
}

func asProject(id string, r *http.Request) *http.Request {
	r.SetBasicAuth("pk-"+id, "sk-"+id)
	return r
}

func withPublicKey(r *http.Request) *http.Request { return with(r, "Authorization", "Bearer pk-shop") }

// recorder takes deadlines, as a real connection does.
type recorder struct{ *httptest.ResponseRecorder }

func (recorder) SetReadDeadline(time.Time) error  { return nil }
func (recorder) SetWriteDeadline(time.Time) error { return nil }

// succeeded also looks at the status of a gRPC call, whose HTTP status is always 200.
func (r recorder) succeeded() bool { return r.Code/100 == 2 && r.Header().Get("Grpc-Status") == "" }

func (h *harness) send(r *http.Request) recorder {
	ctx, cancel := context.WithCancel(h.t.Context())
	defer cancel()
	handler := h.http
	if r.Header.Get("Content-Type") == "application/grpc" {
		handler = h.grpc
	}
	answer := recorder{httptest.NewRecorder()}
	handler.ServeHTTP(answer, r.WithContext(ctx))
	if err := spec.CheckAnswer(r, answer.Code, answer.Header(), answer.Body.Bytes()); err != nil {
		h.t.Error(err)
	}
	return answer
}

// expect sends a request, checks the status and that the answer holds each of the texts, and returns its JSON.
func (h *harness) expect(r *http.Request, status int, texts ...string) jsonv.Value {
	h.t.Helper()
	answer := h.send(r)
	body := answer.Body.String()
	if answer.Code != status {
		h.t.Errorf("%s %s: got %d %.300s, want %d", r.Method, r.URL.Path, answer.Code, body, status)
	}
	for _, text := range texts {
		if !strings.Contains(body, text) {
			h.t.Errorf("%s %s: the answer %.300s lacks %q", r.Method, r.URL.Path, body, text)
		}
	}
	return jsonv.NewString(body).Parsed()
}

func (h *harness) keys(prefix string) (keys []string) {
	for key, err := range h.bucket.List(h.t.Context(), prefix) {
		keys = append(keys, must(key, err))
	}
	return keys
}

func (h *harness) pointers() (pointers []*avro.Pointer) {
	for _, record := range h.kafka.offered() {
		pointer := new(avro.Pointer)
		pointers = append(pointers, must(pointer, avro.Pointers.Decode(record.Value, pointer)))
	}
	return pointers
}

// entities describes each pointer by its kind, its entity and its number of events.
func (h *harness) entities() (all []string) {
	for _, pointer := range h.pointers() {
		all = append(all, fmt.Sprint(pointer.Kind, " ", pointer.EntityID, " ", pointer.Events))
	}
	return all
}

// payloads returns what a processor would read through the pointers.
func (h *harness) payloads() string {
	pointers := h.pointers()
	var all bytes.Buffer
	for i, frame := range must(h.server.config.Raw.Read(h.t.Context(), pointers)) {
		all.Write(must(frame.Payload(pointers[i])))
	}
	return all.String()
}

func (h *harness) expectNothingStored() {
	h.t.Helper()
	if len(h.keys("")) > 0 || len(h.kafka.offered()) > 0 || len(h.datasets.runs) > 0 {
		h.t.Errorf("stored the objects %q, the pointers %q and the runs %v", h.keys(""), h.entities(), h.datasets.runs)
	}
}

func spans(traceID, text string) string {
	return fmt.Sprintf(`{"resourceSpans":[{"scopeSpans":[{"spans":[{"traceId":%q,"spanId":"01",
		"attributes":[{"key":"input.value","value":{"stringValue":%q}}]}]}]}]}`, traceID, text)
}

func protoSpans(traceID, text string) string {
	return string(must(otlp.SplitJSON([]byte(spans(traceID, text)), 1<<20)).Traces[0].Payload)
}

func logs(traceID, text string) string {
	return fmt.Sprintf(`{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"traceId":%q,"spanId":"01",
		"eventName":"gen_ai.user.message","body":{"stringValue":%q}}]}]}]}`, traceID, text)
}

func event(id, kind, body string) string {
	return fmt.Sprintf(`{"id":%q,"type":%q,"timestamp":"2026-01-02T03:04:05Z","body":%s}`, id, kind, body)
}

func batchOf(events ...string) string { return `{"batch":[` + strings.Join(events, ",") + `]}` }

func grpcExport(message string) *http.Request {
	frame := binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message)))
	r := post("http://localhost/opentelemetry.proto.collector.trace.v1.TraceService/Export", string(frame)+message)
	return with(r, "Content-Type", "application/grpc")
}

// samples has a request for each way into ingestion. Each holds the secret.
var samples = map[string]func() *http.Request{
	"traces as JSON": func() *http.Request { return post("/otel/v1/traces", spans("aa", secret)) },
	"traces as protobuf": func() *http.Request {
		return with(post("/otel/v1/traces", protoSpans("aa", secret)), "Content-Type", protobufType)
	},
	"traces over gRPC": func() *http.Request { return grpcExport(protoSpans("aa", secret)) },
	"logs":             func() *http.Request { return post("/otel/v1/logs", logs("aa", secret)) },
	"batch": func() *http.Request {
		return post("/ingestion", batchOf(event("e", "trace-create", `{"id":"t","input":"`+secret+`"}`)))
	},
	"score": func() *http.Request {
		return post("/scores", `{"traceId":"t","name":"n","value":1,"comment":"`+secret+`"}`)
	},
	"run item": func() *http.Request {
		return post("/dataset-run-items",
			`{"runName":"r","datasetItemId":"question","traceId":"t","runDescription":"`+secret+`"}`)
	},
}
