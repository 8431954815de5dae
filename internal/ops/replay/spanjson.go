package replay

import (
	"encoding/base64"
	"encoding/hex"
	"math"
	"slices"
	"strconv"
	"strings"

	trace "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/rules/otlp"
)

const (
	// listField is the list of a ResourceSpans or a ScopeSpans.
	listField = 2
	// textFields is added to a field's number where a payload keeps its value as text. See package otlp.
	textFields = 1000
)

var (
	resourceSpans = (*trace.ResourceSpans)(nil).ProtoReflect().Descriptor()
	scopeSpans    = (*trace.ScopeSpans)(nil).ProtoReflect().Descriptor()
	spanMessage   = (*trace.Span)(nil).ProtoReflect().Descriptor()
)

// exportsAsJSON returns an export in OTLP's JSON for each span or log record of a payload, or for each with the
// given span id.
// The library's own printer will not do: it writes ids in base64, drops the text fields and refuses bad UTF-8.
func exportsAsJSON(payload []byte, spanID string, isLogs bool) (exports []jsonv.Value, err error) {
	spans, err := otlp.Decode(payload)
	if err != nil {
		return nil, err
	}
	for _, group := range nested(payload, 1) {
		resource := messageJSON(resourceSpans, group, listField)
		for _, scoped := range nested(group, listField) {
			scope := messageJSON(scopeSpans, scoped, listField)
			for _, span := range nested(scoped, listField) {
				if spanID == "" || spans[0].SpanID == spanID {
					exports = append(exports, exportOf(resource, scope, messageJSON(spanMessage, span, 0), isLogs))
				}
				spans = spans[1:]
			}
		}
	}
	return exports, nil
}

func exportOf(resource, scope, item jsonv.Value, isLogs bool) jsonv.Value {
	resources, scopes, items := "resourceSpans", "scopeSpans", "spans"
	if isLogs {
		resources, scopes, items = "resourceLogs", "scopeLogs", "logRecords"
		item = asLogRecord(item)
	}
	scope = scope.With(items, jsonv.NewArray(item))
	resource = resource.With(scopes, jsonv.NewArray(scope))
	return jsonv.NewObject().With(resources, jsonv.NewArray(resource))
}

// asLogRecord turns the span that stands for a log record back into that record.
func asLogRecord(span jsonv.Value) jsonv.Value {
	var body jsonv.Value
	var attributes []jsonv.Value
	for _, pair := range span.Get("attributes").Items() {
		if pair.Get("key").Str() == otlp.BodyKey {
			body = pair.Get("value")
		} else {
			attributes = append(attributes, pair)
		}
	}
	return jsonv.NewObject(
		jsonv.Member{Key: "traceId", Value: span.Get("traceId")},
		jsonv.Member{Key: "spanId", Value: span.Get("spanId")},
		jsonv.Member{Key: "timeUnixNano", Value: span.Get("startTimeUnixNano")},
		jsonv.Member{Key: "observedTimeUnixNano", Value: span.Get("endTimeUnixNano")},
		jsonv.Member{Key: "eventName", Value: span.Get("name")},
		jsonv.Member{Key: "attributes", Value: jsonv.NewArray(attributes...)},
		jsonv.Member{Key: "body", Value: body},
	)
}

type field struct {
	number protowire.Number
	kind   protowire.Type
	scalar uint64
	bytes  []byte
}

// fields returns those of a message, up to one that is broken.
func fields(message []byte) (all []field) {
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			break
		}
		_, _, tagSize := protowire.ConsumeTag(message)
		f := field{number: number, kind: kind}
		value := message[tagSize:size]
		switch kind {
		case protowire.BytesType:
			f.bytes, _ = protowire.ConsumeBytes(value)
		case protowire.VarintType:
			f.scalar, _ = protowire.ConsumeVarint(value)
		case protowire.Fixed64Type:
			f.scalar, _ = protowire.ConsumeFixed64(value)
		case protowire.Fixed32Type:
			bits, _ := protowire.ConsumeFixed32(value)
			f.scalar = uint64(bits)
		default:
		}
		all = append(all, f)
		message = message[size:]
	}
	return all
}

func nested(message []byte, number protowire.Number) (messages [][]byte) {
	for _, f := range fields(message) {
		if f.number == number && f.kind == protowire.BytesType {
			messages = append(messages, f.bytes)
		}
	}
	return messages
}

// messageJSON leaves out the field numbered skip, and those that OTLP does not know.
func messageJSON(descriptor protoreflect.MessageDescriptor, message []byte, skip protowire.Number) jsonv.Value {
	var members []jsonv.Member
	done := []protowire.Number{skip}
	for _, f := range fields(message) {
		known := descriptor.Fields().ByNumber(f.number)
		standsFor := descriptor.Fields().ByNumber(f.number - textFields)
		if standsFor != nil && f.kind == protowire.BytesType {
			members = append(members, jsonv.Member{Key: standsFor.JSONName(), Value: textJSON(f.bytes)})
		}
		if known == nil || slices.Contains(done, f.number) {
			continue
		}
		member := jsonv.Member{Key: known.JSONName()}
		switch {
		case known.IsList():
			var items []jsonv.Value
			for _, item := range nested(message, f.number) {
				items = append(items, valueJSON(known, field{bytes: item}))
			}
			member.Value = jsonv.NewArray(items...)
			done = append(done, f.number)
		case known.Kind() == protoreflect.MessageKind:
			// The occurrences of a single message are merged.
			member.Value = valueJSON(known, field{bytes: slices.Concat(nested(message, f.number)...)})
			done = append(done, f.number)
		default:
			member.Value = valueJSON(known, f)
		}
		members = append(members, member)
	}
	return jsonv.NewObject(members...)
}

func valueJSON(known protoreflect.FieldDescriptor, f field) jsonv.Value {
	switch known.Kind() {
	case protoreflect.MessageKind:
		return messageJSON(known.Message(), f.bytes, 0)
	case protoreflect.StringKind:
		return textJSON(f.bytes)
	case protoreflect.BytesKind:
		if strings.HasSuffix(known.JSONName(), "Id") {
			return jsonv.NewString(hex.EncodeToString(f.bytes))
		}
		return jsonv.NewString(base64.StdEncoding.EncodeToString(f.bytes))
	case protoreflect.BoolKind:
		return jsonv.NewBool(f.scalar != 0)
	case protoreflect.Int64Kind:
		return jsonv.NewString(strconv.FormatInt(int64(f.scalar), 10))
	case protoreflect.Fixed64Kind:
		return jsonv.NewString(strconv.FormatUint(f.scalar, 10))
	case protoreflect.DoubleKind:
		return doubleJSON(math.Float64frombits(f.scalar))
	default:
		return jsonv.NewInt(int64(f.scalar))
	}
}

func textJSON(b []byte) jsonv.Value { return jsonv.NewString(strings.ToValidUTF8(string(b), "\uFFFD")) }

func doubleJSON(number float64) jsonv.Value {
	switch {
	case math.IsNaN(number):
		return jsonv.NewString("NaN")
	case math.IsInf(number, 1):
		return jsonv.NewString("Infinity")
	case math.IsInf(number, -1):
		return jsonv.NewString("-Infinity")
	default:
		return jsonv.NewFloat(number)
	}
}
