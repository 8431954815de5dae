// Package telemetry lets the pipeline trace itself. Until an exporter is set up it does nothing.
// No span holds a payload or a secret.
package telemetry

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/tracefold/tracefold/avro"
)

// Project is the key of the attribute that names a tenant.
const Project = attribute.Key("tracefold.project")

// Start begins a span, which the caller ends.
func Start(ctx context.Context, name string, attributes ...attribute.KeyValue) (context.Context, trace.Span) {
	return otel.Tracer("tracefold").Start(ctx, name, trace.WithAttributes(attributes...))
}

// located is an error with the events that it concerns.
type located struct {
	error
	pointer avro.Pointer
}

func (l *located) Unwrap() error { return l.error }

// At notes that err concerns the events of p, or a batch that begins with them. A nil err stays nil.
func At(err error, p *avro.Pointer) error {
	if err == nil || p == nil {
		return err
	}
	return &located{err, *p}
}

// Fail records a step that failed, with the project, entity and object key if At has noted them.
func Fail(ctx context.Context, step string, err error) {
	_, span := Start(ctx, step)
	if l, ok := errors.AsType[*located](err); ok {
		span.SetAttributes(
			Project.String(l.pointer.ProjectID),
			attribute.String("tracefold.kind", l.pointer.Kind),
			attribute.String("tracefold.entity", l.pointer.EntityID),
			attribute.String("tracefold.object", l.pointer.Object),
		)
	}
	span.SetStatus(codes.Error, err.Error())
	span.End()
}
