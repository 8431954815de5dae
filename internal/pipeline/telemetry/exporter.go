package telemetry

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

// StartExporter sends the process's spans to an OTLP/HTTP endpoint, by default OTEL_EXPORTER_OTLP_ENDPOINT.
// Without an endpoint it does nothing. The function that it returns sends the spans that are left.
func StartExporter(ctx context.Context, endpoint, version string, log *slog.Logger) (stop func(), err error) {
	address, err := tracesURL(endpoint, os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT"))
	if err != nil || address == "" {
		return func() {}, err
	}
	exporter, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(address))
	if err != nil {
		return nil, fmt.Errorf("set up tracing: %w", err)
	}
	service := resource.WithAttributes(
		attribute.String("service.name", "tracefold"),
		attribute.String("service.version", version),
	)
	identity, err := resource.New(ctx, service, resource.WithHost(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("set up tracing: %w", err)
	}
	provider := trace.NewTracerProvider(trace.WithBatcher(exporter), trace.WithResource(identity))
	otel.SetTracerProvider(provider)
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		log.Warn("cannot send the pipeline's own traces", "error", err)
	}))
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		_ = provider.Shutdown(ctx)
	}, nil
}

// tracesURL returns "" if there is no endpoint.
func tracesURL(endpoint, fallback string) (string, error) {
	// A shell in which an application is pointed at Tracefold must not make Tracefold fill that project.
	if endpoint == "" && !strings.Contains(fallback, "/api/public/otel") {
		endpoint = fallback
	}
	if endpoint == "" {
		return "", nil
	}
	address, err := url.Parse(endpoint)
	if err != nil || (address.Scheme != "http" && address.Scheme != "https") {
		return "", errors.New("the endpoint for the pipeline's own traces must be an http or https URL")
	}
	if !strings.HasSuffix(address.Path, "/v1/traces") {
		address = address.JoinPath("/v1/traces")
	}
	return address.String(), nil
}
