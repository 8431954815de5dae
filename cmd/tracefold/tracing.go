package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/sdk/trace"
)

type tracingFlags struct {
	TraceTo string `env:"TRACEFOLD_TRACE_TO" placeholder:"URL" help:"OTLP/HTTP endpoint to which the pipeline sends traces of itself. By default OTEL_EXPORTER_OTLP_ENDPOINT."`
}

// start sets up the exporter, if there is an endpoint. The function that it returns sends what is left.
func (f tracingFlags) start(ctx context.Context, log *slog.Logger) (stop func(), err error) {
	endpoint := f.TraceTo
	// A shell in which an application is pointed at Tracefold must not make Tracefold fill that project.
	if usual := os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT"); endpoint == "" && !strings.Contains(usual, "/api/public/otel") {
		endpoint = usual
	}
	if endpoint == "" {
		return func() {}, nil
	}
	address, err := url.Parse(endpoint)
	if err != nil || (address.Scheme != "http" && address.Scheme != "https") {
		return nil, errors.New("the endpoint for the pipeline's own traces must be an http or https URL")
	}
	if !strings.HasSuffix(address.Path, "/v1/traces") {
		address = address.JoinPath("/v1/traces")
	}
	exporter, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(address.String()))
	if err != nil {
		return nil, fmt.Errorf("set up tracing: %w", err)
	}
	identity, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", "tracefold"), attribute.String("service.version", version)),
		resource.WithHost(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("set up tracing: %w", err)
	}
	provider := trace.NewTracerProvider(trace.WithBatcher(exporter), trace.WithResource(identity))
	otel.SetTracerProvider(provider)
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("cannot send the pipeline's own traces", "error", err) }))
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		_ = provider.Shutdown(ctx)
	}, nil
}
