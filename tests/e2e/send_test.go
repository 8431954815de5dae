//go:build !quick

package e2e

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	common "go.opentelemetry.io/proto/otlp/common/v1"
	resource "go.opentelemetry.io/proto/otlp/resource/v1"
	trace "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

const protobufType = "application/x-protobuf"

// noon is yesterday's. Times that are a few hours from it share its day.
var noon = time.Now().UTC().Truncate(24 * time.Hour).Add(-12 * time.Hour)

// iso writes noon plus an offset as the batch API takes it.
func iso(offset time.Duration) string { return noon.Add(offset).Format("2006-01-02T15:04:05.000Z") }

// millis and micros write it as the older tables and the events tables print it.
func millis(offset time.Duration) string { return noon.Add(offset).Format("2006-01-02 15:04:05.000") }
func micros(offset time.Duration) string { return millis(offset) + "000" }

// traceID and spanID give the nth id in hex. Projects keep equal ids apart.
func traceID(n int) string { return fmt.Sprintf("7ace%028x", n) }
func spanID(n int) string  { return fmt.Sprintf("5a%014x", n) }

// span is an OTLP span. It starts at noon plus start, and lasts a second.
type span struct {
	trace, id, parent, name string
	start                   time.Duration
	attributes              obj
}

// export is an OTLP request with one resource and one scope.
type export struct {
	resource            obj
	scope, scopeVersion string
	spans               []span
}

// message has the same form on the wire as an ExportTraceServiceRequest.
func (e export) message() *trace.TracesData {
	scoped := &trace.ScopeSpans{
		Scope: &common.InstrumentationScope{Name: cmp.Or(e.scope, "shop"), Version: e.scopeVersion},
	}
	for _, s := range e.spans {
		start := noon.Add(s.start)
		scoped.Spans = append(scoped.Spans, &trace.Span{
			TraceId:           fromHex(s.trace),
			SpanId:            fromHex(s.id),
			ParentSpanId:      fromHex(s.parent),
			Name:              s.name,
			Attributes:        keyValues(s.attributes),
			StartTimeUnixNano: uint64(start.UnixNano()),
			EndTimeUnixNano:   uint64(start.Add(time.Second).UnixNano()),
		})
	}
	return &trace.TracesData{ResourceSpans: []*trace.ResourceSpans{{
		Resource: &resource.Resource{Attributes: keyValues(e.resource)}, ScopeSpans: []*trace.ScopeSpans{scoped},
	}}}
}

func (e export) protobuf() []byte {
	data, err := proto.Marshal(e.message())
	if err != nil {
		panic(err)
	}
	return data
}

func fromHex(id string) []byte {
	data, err := hex.DecodeString(id)
	if err != nil {
		panic(err)
	}
	return data
}

func keyValues(attributes obj) (pairs []*common.KeyValue) {
	for _, key := range slices.Sorted(maps.Keys(attributes)) {
		pairs = append(pairs, &common.KeyValue{Key: key, Value: anyValue(attributes[key])})
	}
	return pairs
}

func anyValue(value any) *common.AnyValue {
	switch value := value.(type) {
	case string:
		return &common.AnyValue{Value: &common.AnyValue_StringValue{StringValue: value}}
	case int:
		return &common.AnyValue{Value: &common.AnyValue_IntValue{IntValue: int64(value)}}
	case float64:
		return &common.AnyValue{Value: &common.AnyValue_DoubleValue{DoubleValue: value}}
	case bool:
		return &common.AnyValue{Value: &common.AnyValue_BoolValue{BoolValue: value}}
	case obj:
		return &common.AnyValue{
			Value: &common.AnyValue_KvlistValue{KvlistValue: &common.KeyValueList{Values: keyValues(value)}},
		}
	case []string:
		array := &common.ArrayValue{}
		for _, item := range value {
			array.Values = append(array.Values, anyValue(item))
		}
		return &common.AnyValue{Value: &common.AnyValue_ArrayValue{ArrayValue: array}}
	}
	panic(fmt.Sprintf("an attribute cannot be a %T", value))
}

// postExport sends an OTLP request as protobuf.
func (c *tenant) postExport(e export, headers ...string) answer {
	c.t.Helper()
	return c.do(http.MethodPost, tracesPath, e.protobuf(),
		append([]string{"Content-Type", protobufType}, headers...)...)
}

// sendSpans sends spans that must all be accepted.
func (c *tenant) sendSpans(spans ...span) {
	c.t.Helper()
	if got := c.postExport(export{spans: spans}).expect(http.StatusOK); len(got.body) > 0 {
		c.t.Fatalf("spans were refused: %q", got.body)
	}
}

// event is an event of the batch API, stamped noon plus at.
func event(kind string, at time.Duration, body obj) obj {
	return obj{"id": rand.Text(), "type": kind, "timestamp": iso(at), "body": body}
}

// batchReply is the body of a 207.
type batchReply struct {
	Successes, Errors []struct {
		ID, Message, Error string
		Status             int
	}
}

// postBatch sends events, of which some may be refused.
func (c *tenant) postBatch(events ...obj) (reply batchReply) {
	c.t.Helper()
	c.do(http.MethodPost, ingestionPath, obj{"batch": events}).expect(http.StatusMultiStatus).decode(&reply)
	return reply
}

// sendEvents sends events that must all be accepted.
func (c *tenant) sendEvents(events ...obj) {
	c.t.Helper()
	if reply := c.postBatch(events...); len(reply.Successes) != len(events) || len(reply.Errors) > 0 {
		c.t.Fatalf("%d of %d events were accepted: %+v", len(reply.Successes), len(events), reply.Errors)
	}
}
