//go:build !quick

package e2e

import (
	"net/http"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/tracefold/tracefold/testenv"
)

// goExporter returns OpenTelemetry's own exporter, for "http" or "grpc".
func goExporter(c *tenant, transport string, gzip bool) *otlptrace.Exporter {
	c.t.Helper()
	exporter, _ := goExporterAndClient(c, transport, gzip)
	return exporter
}

// goExporterAndClient also returns the exporter's client, which can send spans that the SDK cannot make.
func goExporterAndClient(c *tenant, transport string, gzip bool) (*otlptrace.Exporter, otlptrace.Client) {
	c.t.Helper()
	headers := map[string]string{"Authorization": c.authorization}
	var client otlptrace.Client
	if transport == "grpc" {
		options := []otlptracegrpc.Option{
			otlptracegrpc.WithEndpointURL("http://" + c.grpcAddr),
			otlptracegrpc.WithHeaders(headers),
			otlptracegrpc.WithTimeout(patience),
			otlptracegrpc.WithRetry(otlptracegrpc.RetryConfig{
				Enabled:         true,
				InitialInterval: 200 * time.Millisecond,
				MaxInterval:     time.Second,
				MaxElapsedTime:  patience,
			}),
		}
		if gzip {
			options = append(options, otlptracegrpc.WithCompressor("gzip"))
		}
		client = otlptracegrpc.NewClient(options...)
	} else {
		options := []otlptracehttp.Option{
			otlptracehttp.WithEndpointURL(c.baseURL + tracesPath),
			otlptracehttp.WithHeaders(headers),
			otlptracehttp.WithTimeout(patience),
			otlptracehttp.WithRetry(otlptracehttp.RetryConfig{
				Enabled:         true,
				InitialInterval: 200 * time.Millisecond,
				MaxInterval:     time.Second,
				MaxElapsedTime:  patience,
			}),
		}
		if gzip {
			options = append(options, otlptracehttp.WithCompression(otlptracehttp.GzipCompression))
		}
		client = otlptracehttp.NewClient(options...)
	}
	exporter, err := otlptrace.New(c.t.Context(), client)
	noError(c.t, err)
	c.t.Cleanup(func() { _ = exporter.Shutdown(c.t.Context()) })
	return exporter, client
}

// recordTrace makes a root of that name and a failed model call with OpenTelemetry's SDK.
func recordTrace(t *testing.T, name string) tracetest.SpanStubs {
	recorder := tracetest.NewInMemoryExporter()
	tracer := sdk.NewTracerProvider(sdk.WithSyncer(recorder), sdk.WithSampler(sdk.AlwaysSample()),
		sdk.WithResource(resource.NewSchemaless(
			attribute.String("service.name", "bakery"), attribute.String("deployment.environment.name", "staging"),
		))).Tracer("oven", trace.WithInstrumentationVersion("2.1"))
	ctx, root := tracer.Start(t.Context(), name, trace.WithAttributes(attribute.String("user.id", name+"-user")))
	_, call := tracer.Start(ctx, "chat", trace.WithTimestamp(noon), trace.WithAttributes(
		attribute.String("gen_ai.operation.name", "chat"), attribute.String("gen_ai.request.model", "gpt-4o-mini"),
		attribute.Int("gen_ai.usage.input_tokens", 1000), attribute.Int("gen_ai.usage.output_tokens", 50),
	))
	call.SetStatus(codes.Error, "too hot")
	call.End(trace.WithTimestamp(noon.Add(1500 * time.Millisecond)))
	root.End()
	return recorder.GetSpans()
}

func TestGoExporter(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		sent := map[string]tracetest.SpanStubs{}
		for _, transport := range []string{"http", "grpc"} {
			for name, gzip := range map[string]bool{transport: false, transport + "-gzip": true} {
				sent[name] = recordTrace(t, name)
				noError(t, goExporter(c, transport, gzip).ExportSpans(t.Context(), sent[name].Snapshots()))
			}

			stranger := c.authorized(basicAuth(c.project.PublicKey, "sk-lf-wrong"))
			err := goExporter(stranger, transport, false).
				ExportSpans(t.Context(), recordTrace(t, "stranger").Snapshots())
			code := map[string]string{"http": "401", "grpc": "Unauthenticated"}[transport]
			wantError(t, err, code, "Invalid credentials")

			partial := export{
				spans: []span{
					{trace: traceID(1), id: spanID(len(sent)), name: transport + "-partial"},
					{trace: traceID(1), name: "no id"},
				},
			}
			_, client := goExporterAndClient(c, transport, false)
			wantError(t, client.UploadTraces(t.Context(), partial.message().ResourceSpans),
				"partial success", "1 spans rejected")
		}
		c.settle(t)
		c.wantRows("SELECT name FROM events_full WHERE $mine AND parent_span_id = ''",
			"http", "http-gzip", "http-partial", "grpc", "grpc-gzip", "grpc-partial")
		for name, spans := range sent {
			call := spans[0]
			c.awaitRow("events_full WHERE $mine AND name = 'chat' AND user_id = '"+name+"-user'", columns{
				"trace_id":               call.SpanContext.TraceID().String(),
				"span_id":                call.SpanContext.SpanID().String(),
				"parent_span_id":         call.Parent.SpanID().String(),
				"type":                   "GENERATION",
				"start_time":             micros(0),
				"end_time":               micros(1500 * time.Millisecond),
				"level":                  "ERROR",
				"status_message":         "too hot",
				"service_name":           "bakery",
				"environment":            "staging",
				"scope_name":             "oven",
				"scope_version":          "2.1",
				"mapSort(usage_details)": "{'input':1000,'output':50,'total':1050}",
				"total_cost":             "0.00018",
			})
		}
	})
}

func TestGoExporterSendsAgainAfterARefusal(t *testing.T) {
	t.Parallel()
	c, s3 := behindS3Proxy(t)
	s3.Refuse()
	done := make(chan error, 2)
	for _, transport := range []string{"http", "grpc"} {
		exporter := goExporter(c, transport, false)
		spans := recordTrace(t, transport).Snapshots()
		go func() { done <- exporter.ExportSpans(t.Context(), spans) }()
	}
	c.awaitMetric(t, 1, "tracefold_api_requests_total", tracesPath, `status="503"`)
	c.awaitMetric(t, 1, "tracefold_api_requests_total", "TraceService", `status="503"`)
	fetch(t, http.MethodGet, c.URL+healthPath, nil).expect(http.StatusOK)
	s3.Resume()
	noError(t, <-done)
	noError(t, <-done)
	c.settle(t)
	c.wantRows("SELECT user_id, count() FROM events_full WHERE $mine GROUP BY user_id", "http-user|2", "grpc-user|2")
}

func wantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", phrases)
	}
	wantPhrases(t, err.Error(), phrases...)
}

// behindS3Proxy starts an installation that reaches the shared S3 through a proxy of its own.
func behindS3Proxy(t *testing.T) (*tenant, *testenv.Proxy) {
	t.Helper()
	servers := sharedServers()
	proxy := testenv.NewProxy(t, servers.S3.Config.Endpoint[len("http://"):], nil)
	inst := deploy(t, servers, "LANGFUSE_S3_EVENT_UPLOAD_ENDPOINT=http://"+proxy.Addr)
	inst.serve(t, allRoles, brisk...)
	return inst.as(t, inst.Project), proxy
}
