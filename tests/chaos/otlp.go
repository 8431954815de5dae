package main

import (
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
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

// spanID gives the root the number 0. All traces use the same ids, unless their spans also become observations, whose
// ids must differ within a project.
func (s *story) spanID(number int) string {
	if s.script.dual {
		return fmt.Sprintf("%012x%04x", s.index+1, number+1)
	}
	return fmt.Sprintf("%016x", number+1)
}

// makeSpans sends children first and their root last.
func (s *story) makeSpans() {
	lastCopies := make([]span, 3+s.random.IntN(6))
	for i := range lastCopies {
		wave := s.random.IntN(2)
		if i == 0 {
			wave++
		}
		first := s.newSpan(s.spanID(i), s.moment())
		if i == 1 {
			s.enlarge(&first)
		}
		lastCopies[i] = s.sendCopies(first, wave)
	}
	s.hasMedium = len(lastCopies[1].input) > fieldLimit
	s.rows = func() map[string][]expectedRow {
		rows := map[string][]expectedRow{}
		for _, last := range lastCopies {
			rows[eventsFull] = append(rows[eventsFull], expectedRow{fields: s.spanRow(last, lastCopies[0].trace)})
		}
		if s.script.dual {
			s.addDualRows(rows, lastCopies)
		}
		return rows
	}
}

// enlarge gives a span the story's large input, if it has one.
func (s *story) enlarge(sent *span) {
	input := s.largeInput()
	if input != "" {
		sent.kind = "SPAN"
		sent.usage = nil
		sent.input = input
	}
}

// sendCopies sends a span in a wave, and sometimes again in later ones: unchanged, changed or at another time.
// It returns the last copy.
func (s *story) sendCopies(sent span, firstWave int) span {
	for wave := firstWave; wave < waves; wave++ {
		roll := s.random.IntN(100)
		switch {
		case wave == firstWave || roll < 5:
		case roll < 11:
			sent = s.newSpan(sent.id, sent.start)
		case roll < 16:
			duration := sent.end.Sub(sent.start)
			sent.start = s.moment()
			sent.end = sent.start.Add(duration)
		default:
			continue
		}
		s.spans[wave] = append(s.spans[wave], sent.proto(s))
	}
	return sent
}

func (s *story) newSpan(id string, start time.Time) span {
	made := span{
		id:     id,
		name:   s.label("step"),
		kind:   pick(s.random, "SPAN", "TOOL", "GENERATION"),
		level:  pick(s.random, "DEFAULT", "WARNING"),
		input:  s.text(),
		output: s.text(),
		note:   s.label("note"),
		start:  start,
		end:    start.Add(time.Duration(1+s.random.IntN(5000)) * time.Millisecond),
	}
	isRoot := id == s.spanID(0)
	// A generation around another of the same model may be that call reported twice, and a story's calls are distinct.
	if isRoot && made.kind == "GENERATION" {
		made.kind = "AGENT"
	}
	if made.kind == "GENERATION" && s.chance(90) {
		made.usage = s.newUsage()
	}
	if isRoot {
		made.trace = fields{
			"trace_name": s.label("trace"),
			"user_id":    s.label("user"),
			"session_id": s.label("session"),
			"release":    s.label("release"),
			"tags":       s.label("tag"),
		}
	}
	return made
}

func (sent span) proto(s *story) *tracepb.Span {
	const own = "langfuse.observation."
	values := fields{
		own + "type":          sent.kind,
		own + "level":         sent.level,
		own + "input":         sent.input,
		own + "output":        sent.output,
		own + "metadata.note": sent.note,
	}
	if sent.kind == "GENERATION" {
		values[own+"model.name"] = model
	}
	if sent.usage != nil {
		values[own+"usage_details"] = jsonText(sent.usage)
	}
	if s.public {
		// An SDK copies the flag onto every span.
		values["langfuse.trace.public"] = "true"
	}
	encoded := &tracepb.Span{
		TraceId:           unhex(s.traceID),
		SpanId:            unhex(sent.id),
		Name:              sent.name,
		StartTimeUnixNano: uint64(sent.start.UnixNano()),
		EndTimeUnixNano:   uint64(sent.end.UnixNano()),
	}
	if sent.trace == nil {
		encoded.ParentSpanId = unhex(s.spanID(0))
	} else {
		values["langfuse.trace.name"] = sent.trace["trace_name"]
		values["user.id"] = sent.trace["user_id"]
		values["session.id"] = sent.trace["session_id"]
		values["langfuse.release"] = sent.trace["release"]
		values["langfuse.trace.tags"] = sent.trace["tags"]
	}
	encoded.Attributes = attributes(values)
	return encoded
}

func (s *story) spanRow(last span, trace fields) fields {
	row := fields{
		"project_id":        s.tenant.ID,
		"trace_id":          s.traceID,
		"span_id":           last.id,
		"name":              last.name,
		"type":              last.kind,
		"level":             last.level,
		"start_time":        stamp(last.start),
		"end_time":          stamp(last.end),
		"input":             storedText(last.input),
		"output":            last.output,
		"public":            flagText(s.public),
		"environment":       "default",
		"source":            "otel",
		"service_name":      service,
		"scope_name":        scopeName,
		"scope_version":     scopeVersion,
		"ingestion_api_key": s.tenant.PublicKey,
		"metadata": pairs(fields{
			"note":                            last.note,
			"resourceAttributes.service.name": service,
			"scope.name":                      scopeName,
			"scope.version":                   scopeVersion,
		}),
	}
	maps.Copy(row, trace)
	if last.trace == nil {
		row["parent_span_id"] = s.spanID(0)
	}
	if last.kind == "GENERATION" {
		s.tenant.price(row, last.usage)
	}
	return row
}

// addDualRows adds the rows that the write mode dual makes of the spans. These merge all copies of a span by rules
// that the batch stories test, so only their presence and the flags are compared.
func (s *story) addDualRows(rows map[string][]expectedRow, spans []span) {
	trace := fields{"project_id": s.tenant.ID, "id": s.traceID, "public": flagText(s.public), "bookmarked": ""}
	rows[traces] = []expectedRow{{fields: trace, partial: true}}
	for _, last := range spans {
		observation := fields{"project_id": s.tenant.ID, "trace_id": s.traceID, "id": last.id}
		rows[observationsTable] = append(rows[observationsTable], expectedRow{fields: observation, partial: true})
	}
}

// exportRequest encodes spans for OTLP over HTTP. TracesData has the same fields as the request.
func exportRequest(spans []*tracepb.Span) ([]byte, error) {
	scope := &commonpb.InstrumentationScope{Name: scopeName, Version: scopeVersion}
	return proto.Marshal(&tracepb.TracesData{ResourceSpans: []*tracepb.ResourceSpans{{
		Resource:   &resourcepb.Resource{Attributes: attributes(fields{"service.name": service})},
		ScopeSpans: []*tracepb.ScopeSpans{{Scope: scope, Spans: spans}},
	}}})
}

func attributes(values fields) (encoded []*commonpb.KeyValue) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		value := &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: values[key]}}
		encoded = append(encoded, &commonpb.KeyValue{Key: key, Value: value})
	}
	return encoded
}

func unhex(id string) []byte {
	raw, _ := hex.DecodeString(id) // Every id is printed as hex.
	return raw
}
