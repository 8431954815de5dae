package main

import (
	"encoding/hex"
	"fmt"
	"maps"
	"time"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

const (
	service      = "chaos"
	scopeName    = "langfuse-sdk"
	scopeVersion = "4.0.0"
	rootSpanID   = "00000000000000ff"
)

// span is one copy of an OTLP span.
type span struct {
	id, name, kind, level, input, output, note string
	start, end                                 time.Time
	// usage is nil unless the client reports it.
	usage *usage
	// trace holds the trace's fields by column. Only the root has any.
	trace fields
}

// tellOTLP sends children first and their root last, and some of them again: unchanged, changed or at another time.
func (s *story) tellOTLP() {
	standing := make([]span, 3+s.IntN(6))
	for i := range standing {
		id, wave := fmt.Sprintf("%016x", i), s.IntN(2)
		if i == 0 {
			id, wave = rootSpanID, 1+s.IntN(2)
		}
		sent := s.newSpan(id, s.moment())
		if s.large && i == 1 {
			sent.kind, sent.usage, sent.input = "SPAN", nil, s.words(largeWords)
		}
		for first := wave; wave < waves; wave++ {
			switch roll := s.IntN(100); {
			case wave == first || roll < 5:
			case roll < 11:
				sent = s.newSpan(id, sent.start)
			case roll < 16:
				moved := s.moment()
				sent.start, sent.end = moved, moved.Add(sent.end.Sub(sent.start))
			default:
				continue
			}
			s.spans[wave] = append(s.spans[wave], sent.proto(s.traceID))
		}
		standing[i] = sent
	}
	s.expect = func() map[string][]fields {
		var rows []fields
		for _, sp := range standing {
			rows = append(rows, s.spanRow(sp, standing[0].trace))
		}
		return map[string][]fields{eventsFull: rows}
	}
}

func (s *story) newSpan(id string, start time.Time) span {
	sp := span{
		id: id, name: s.label("step"), kind: pick(s.Rand, "SPAN", "TOOL", "GENERATION"), level: pick(s.Rand, "DEFAULT", "WARNING"),
		input: s.text(), output: s.text(), note: s.label("note"), start: start, end: start.Add(time.Duration(1+s.IntN(5000)) * time.Millisecond),
	}
	// A generation around another of the same model may be that call reported twice, and a story's calls are distinct.
	if id == rootSpanID && sp.kind == "GENERATION" {
		sp.kind = "AGENT"
	}
	if sp.kind == "GENERATION" && s.chance(90) {
		sp.usage = s.newUsage()
	}
	if id == rootSpanID {
		sp.trace = fields{
			"trace_name": s.label("trace"), "user_id": s.label("user"), "session_id": s.label("session"), "release": s.label("release"), "tags": s.label("tag"),
		}
	}
	return sp
}

func (sp span) proto(traceID string) *tracepb.Span {
	const own = "langfuse.observation."
	out := &tracepb.Span{
		TraceId: unhex(traceID), SpanId: unhex(sp.id), Name: sp.name,
		StartTimeUnixNano: uint64(sp.start.UnixNano()), EndTimeUnixNano: uint64(sp.end.UnixNano()),
		Attributes: attributes(own+"type", sp.kind, own+"level", sp.level, own+"input", sp.input, own+"output", sp.output, own+"metadata.note", sp.note),
	}
	if sp.kind == "GENERATION" {
		out.Attributes = append(out.Attributes, attributes(own+"model.name", model)...)
	}
	if sp.usage != nil {
		out.Attributes = append(out.Attributes, attributes(own+"usage_details", jsonText(sp.usage))...)
	}
	if t := sp.trace; t != nil {
		out.Attributes = append(out.Attributes, attributes("langfuse.trace.name", t["trace_name"], "user.id", t["user_id"],
			"session.id", t["session_id"], "langfuse.release", t["release"], "langfuse.trace.tags", t["tags"])...)
	} else {
		out.ParentSpanId = unhex(rootSpanID)
	}
	return out
}

func (s *story) spanRow(sp span, trace fields) fields {
	row := fields{
		"project_id": s.projectID, "trace_id": s.traceID, "span_id": sp.id, "name": sp.name, "type": sp.kind, "level": sp.level,
		"start_time": stamp(sp.start), "end_time": stamp(sp.end), "input": sp.input, "output": sp.output, "environment": "default",
		"source": "otel", "service_name": service, "scope_name": scopeName, "scope_version": scopeVersion, "ingestion_api_key": s.publicKey,
		"metadata": pairs(fields{"note": sp.note, "resourceAttributes.service.name": service, "scope.name": scopeName, "scope.version": scopeVersion}),
	}
	maps.Copy(row, trace)
	row["tags"] = list([]string{trace["tags"]})
	if sp.id != rootSpanID {
		row["parent_span_id"] = rootSpanID
	}
	if sp.kind == "GENERATION" {
		s.price(row, sp.usage)
	}
	return row
}

// exportRequest encodes spans for OTLP over HTTP. TracesData has the same fields as the request.
func exportRequest(spans []*tracepb.Span) ([]byte, error) {
	return proto.Marshal(&tracepb.TracesData{ResourceSpans: []*tracepb.ResourceSpans{{
		Resource:   &resourcepb.Resource{Attributes: attributes("service.name", service)},
		ScopeSpans: []*tracepb.ScopeSpans{{Scope: &commonpb.InstrumentationScope{Name: scopeName, Version: scopeVersion}, Spans: spans}},
	}}})
}

func attributes(keysAndValues ...string) (out []*commonpb.KeyValue) {
	for i := 0; i < len(keysAndValues); i += 2 {
		out = append(out, &commonpb.KeyValue{Key: keysAndValues[i], Value: &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: keysAndValues[i+1]}}})
	}
	return out
}

func unhex(id string) []byte {
	raw, _ := hex.DecodeString(id) // Every id is printed as hex.
	return raw
}
