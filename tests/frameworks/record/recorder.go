package main

import (
	"compress/gzip"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"

	logspb "go.opentelemetry.io/proto/otlp/logs/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/tracefold/tracefold/tests/frameworks"
	"github.com/tracefold/tracefold/tests/frameworks/mock"
)

// otlpPath is Tracefold's, because Langfuse's SDKs know no other.
const otlpPath = "/api/public/otel"

var sdkHeaders = []string{"X-Langfuse-Sdk-Name", "X-Langfuse-Sdk-Version", "X-Langfuse-Ingestion-Version"}

// recorder is all that a program talks to: the model provider, and the receiver of its exports.
// After each scenario the program flushes its exporters, and posts to /scenarios/NAME.
type recorder struct {
	*http.ServeMux
	provider mock.Provider

	mu        sync.Mutex
	traces    tracepb.TracesData
	logs      logspb.LogsData
	headers   map[string]string
	scenarios []frameworks.Scenario
	// traceIDs are those of the scenario that is running.
	traceIDs []string
	failures []error
}

func newRecorder() *recorder {
	r := &recorder{ServeMux: http.NewServeMux(), headers: map[string]string{}}
	r.provider.Register(r.ServeMux)
	r.Handle("POST "+otlpPath+"/v1/traces", r.handler(r.receiveTraces))
	r.Handle("POST "+otlpPath+"/v1/logs", r.handler(r.receiveLogs))
	r.Handle("POST /scenarios/{name}", r.handler(r.endScenario))
	return r
}

// ServeHTTP fails the recording for a request that has no route, such as one that takes the recorder for a proxy.
func (r *recorder) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	_, route := r.Handler(req)
	if route == "" {
		r.handler(unexpected)(w, req)
		return
	}
	r.ServeMux.ServeHTTP(w, req)
}

func unexpected(req *http.Request) error {
	return fmt.Errorf("the program asked for %s %s", req.Method, req.RequestURI)
}

func (r *recorder) handler(handle func(*http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		r.mu.Lock()
		defer r.mu.Unlock()
		err := handle(req)
		if err != nil {
			r.failures = append(r.failures, err)
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	}
}

func (r *recorder) receiveTraces(req *http.Request) error {
	var export tracepb.TracesData
	err := readExport(req, &export)
	if err != nil {
		return err
	}
	for _, resource := range export.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			for _, span := range scope.Spans {
				id := hex.EncodeToString(span.TraceId)
				if !slices.Contains(r.traceIDs, id) {
					r.traceIDs = append(r.traceIDs, id)
				}
			}
		}
	}
	for _, name := range sdkHeaders {
		value := req.Header.Get(name)
		if value != "" {
			r.headers[name] = value
		}
	}
	proto.Merge(&r.traces, &export)
	return nil
}

func (r *recorder) receiveLogs(req *http.Request) error {
	var export logspb.LogsData
	err := readExport(req, &export)
	proto.Merge(&r.logs, &export)
	return err
}

func readExport(req *http.Request, export proto.Message) error {
	var body io.Reader = req.Body
	if req.Header.Get("Content-Encoding") == "gzip" {
		unzipped, err := gzip.NewReader(body)
		if err != nil {
			return fmt.Errorf("unzip an export: %w", err)
		}
		body = unzipped
	}
	data, err := io.ReadAll(body)
	if err != nil {
		return fmt.Errorf("read an export: %w", err)
	}
	return proto.Unmarshal(data, export)
}

func (r *recorder) endScenario(req *http.Request) error {
	name := req.PathValue("name")
	if len(r.traceIDs) != 1 {
		return fmt.Errorf("the scenario %s exported %d traces, and must export one", name, len(r.traceIDs))
	}
	scenario := frameworks.Scenario{Name: name, TraceID: r.traceIDs[0]}
	for _, call := range r.provider.TakeCalls() {
		scenario.Calls = append(scenario.Calls, frameworks.Call{Call: call})
	}
	r.scenarios = append(r.scenarios, scenario)
	r.traceIDs = nil
	return nil
}
