package otlp

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/nocopy"
)

// SplitJSON is SplitProto for OTLP's JSON encoding. Field names may be lowerCamelCase or snake_case.
func SplitJSON(body []byte, maxBytes int) (*Export, error) {
	return Split(Request{Signal: Traces, Body: body, AsJSON: true, MaxBytes: maxBytes})
}

// SplitValues is SplitJSON for an array of ResourceSpans that is already parsed. size is a guess at its bytes.
func SplitValues(groups jsonv.Value, size, maxBytes int) (*Export, error) {
	s := splitter{maxBytes: maxBytes, export: Export{Signal: Traces}}
	return s.values(groups, size)
}

func parseJSON(body []byte) (jsonv.Value, error) {
	return jsonv.Parse(nocopy.String(bytes.TrimPrefix(body, []byte("\uFEFF"))))
}

func (s *splitter) json(body []byte) (*Export, error) {
	request, err := parseJSON(body)
	switch {
	case errors.Is(err, jsonv.ErrTooDeep):
		return nil, ErrTooDeep
	case errors.Is(err, jsonv.ErrTooMany):
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	case request.Kind() != jsonv.Object:
		return nil, fmt.Errorf("%w: the body is not a JSON object", ErrMalformed)
	}
	if err := checkJSONSignal(request, s.export.Signal); err != nil {
		return nil, err
	}
	spellings := vocabularies[s.export.Signal].resources
	groups := field(request, spellings...)
	if groups.IsSet() && groups.Kind() != jsonv.Array {
		return nil, fmt.Errorf("%w: %s is not an array", ErrMalformed, spellings[0])
	}
	return s.values(groups, len(body))
}

func (s *splitter) values(groups jsonv.Value, size int) (*Export, error) {
	s.export.sentAsJSON = true
	if err := s.reserve(size); err != nil {
		return nil, err
	}
	t := transcoder{writer: writer{make([]byte, 0, size)}, split: s, words: vocabularies[s.export.Signal]}
	position := 0
	for group := range groups.EachItem {
		t.resourceSpans(position, group)
		position++
	}
	if t.tooDeep {
		return nil, ErrTooDeep
	}
	return t.split.finish()
}

// field returns the first of an object's spellings of a field that is set.
func field(object jsonv.Value, spellings ...string) jsonv.Value {
	for _, name := range spellings {
		if v := object.Get(name); v.IsSet() {
			return v
		}
	}
	return jsonv.Value{}
}

// transcoder writes JSON as protobuf, in the order of the field numbers, and hands the pieces to a splitter.
type transcoder struct {
	writer
	split *splitter
	words *vocabulary
	// defects are those of the resource, scope and span being read. Any of them rejects the span.
	defects []string
	tooDeep bool
}

// take returns what was written since the last call.
func (t *transcoder) take() []byte {
	piece := slices.Clip(t.b)
	t.b = t.b[len(t.b):]
	return piece
}

func (t *transcoder) noteDefect(defect string) {
	if !slices.Contains(t.defects, defect) {
		t.defects = append(t.defects, defect)
	}
}

// list returns a repeated field, which has no items if it is no array.
func (t *transcoder) list(v jsonv.Value, name string) jsonv.Value {
	if v.IsSet() && v.Kind() != jsonv.Array {
		t.noteDefect(name + ":not_an_array")
		return jsonv.Value{}
	}
	return v
}

// group returns the list of a ResourceSpans or ScopeSpans. If that is empty, no span can carry the defects found
// so far, so they count as one rejected span.
func (t *transcoder) group(v jsonv.Value, name string, list ...string) jsonv.Value {
	if v.IsSet() && v.Kind() != jsonv.Object {
		t.noteDefect(name + ":not_an_object")
	}
	items := t.list(field(v, list...), list[0])
	if !items.Filled() && len(t.defects) > 0 {
		t.split.reject(1, t.defects...)
	}
	return items
}

func (t *transcoder) resourceSpans(group int, v jsonv.Value) {
	t.defects = t.defects[:0]
	if resource := v.Get("resource"); resource.IsSet() {
		start := t.open(groupOwner)
		t.attributes(resourceAttribute, t.list(resource.Get("attributes"), "resource.attributes"), 0)
		t.count(resourceDropped, droppedAttributes(resource))
		t.close(start)
	}
	t.optionalText(groupSchemaURL, field(v, "schemaUrl", "schema_url"))
	o := origin{group: group, resource: slices.Clone(t.take())}
	for scoped := range t.group(v, t.words.resources[0], t.words.scopes...).EachItem {
		t.scopeSpans(o, scoped)
	}
}

func (t *transcoder) scopeSpans(o origin, v jsonv.Value) {
	resourceDefects := len(t.defects)
	rejected := t.split.export.Rejected
	scope := field(v, "scope", "instrumentationLibrary", "instrumentation_library")
	if scope.IsSet() {
		// A scope's fields become metadata as they were sent, so empty ones are written too.
		start := t.open(groupOwner)
		if name := scope.Get("name"); name.IsSet() {
			t.text(scopeName, name.Text())
		}
		if version := scope.Get("version"); version.IsSet() {
			t.text(scopeVersion, version.Text())
		}
		t.attributes(scopeAttribute, t.list(scope.Get("attributes"), "scope.attributes"), 0)
		if n, err := strconv.ParseUint(droppedAttributes(scope).Text(), 10, 32); err == nil {
			t.number(scopeDropped, n)
		}
		t.close(start)
	}
	t.optionalText(groupSchemaURL, field(v, "schemaUrl", "schema_url"))
	o.scope = slices.Clone(t.take())
	t.split.enter(o)

	spans := t.group(v, t.words.scopes[0], t.words.items...)
	originDefects := len(t.defects)
	for span := range spans.EachItem {
		if t.split.export.Signal == Traces {
			t.span(span)
		} else if !t.logRecord(span) {
			t.split.export.Discarded++
			continue
		}
		encoded := t.take()
		if len(t.defects) == 0 {
			t.split.add(encoded)
		} else {
			t.split.reject(1, t.defects...)
		}
		t.defects = t.defects[:originDefects]
	}
	t.defects = t.defects[:resourceDefects]
	if t.split.export.Rejected > rejected {
		t.split.noteScope(scope.Get("name").Str())
	}
}

var (
	spanKinds   = []string{"UNSPECIFIED", "INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER"}
	statusCodes = []string{"UNSET", "OK", "ERROR"}
)

func (t *transcoder) span(v jsonv.Value) {
	t.requiredID(spanTraceID, field(v, "traceId", "trace_id"), traceIDSize, "traceId")
	t.requiredID(spanID, field(v, "spanId", "span_id"), spanIDSize, "spanId")
	t.optionalText(spanTraceState, field(v, "traceState", "trace_state"))
	parent := field(v, "parentSpanId", "parent_span_id")
	if parent.Truthy() && !t.id(spanParentID, parent, spanIDSize) {
		t.noteDefect("parentSpanId:not_an_id")
	}
	t.optionalText(spanName, v.Get("name"))
	t.enum(spanKind, v.Get("kind"), "SPAN_KIND_", spanKinds)
	t.time(spanStart, field(v, "startTimeUnixNano", "start_time_unix_nano"))
	t.time(spanEnd, field(v, "endTimeUnixNano", "end_time_unix_nano"))
	t.attributes(spanAttribute, t.list(v.Get("attributes"), "attributes"), 0)
	t.count(spanDroppedAttributes, droppedAttributes(v))
	for event := range t.list(v.Get("events"), "events").EachItem {
		t.event(event)
	}
	t.count(spanDroppedEvents, field(v, "droppedEventsCount", "dropped_events_count"))
	for link := range v.Get("links").EachItem {
		t.link(link)
	}
	t.count(spanDroppedLinks, field(v, "droppedLinksCount", "dropped_links_count"))
	if status := v.Get("status"); status.IsSet() {
		start := t.open(spanStatus)
		t.optionalText(statusMessage, status.Get("message"))
		t.enum(statusCode, status.Get("code"), "STATUS_CODE_", statusCodes)
		t.close(start)
	}
	t.count(spanFlags, v.Get("flags"))
}

func (t *transcoder) event(v jsonv.Value) {
	start := t.open(spanEvent)
	t.time(eventTime, field(v, "timeUnixNano", "time_unix_nano"))
	t.optionalText(eventName, v.Get("name"))
	t.attributes(eventAttribute, t.list(v.Get("attributes"), "event.attributes"), 0)
	t.count(eventDropped, droppedAttributes(v))
	t.close(start)
}

// link keeps what it can read. No column comes from a link, so its defects reject nothing.
func (t *transcoder) link(v jsonv.Value) {
	start := t.open(spanLink)
	t.id(spanTraceID, field(v, "traceId", "trace_id"), traceIDSize)
	t.id(spanID, field(v, "spanId", "span_id"), spanIDSize)
	t.optionalText(spanTraceState, field(v, "traceState", "trace_state"))
	t.attributes(linkAttribute, v.Get("attributes"), 0)
	t.count(linkDropped, droppedAttributes(v))
	t.count(linkFlags, v.Get("flags"))
	t.close(start)
}

func droppedAttributes(v jsonv.Value) jsonv.Value {
	return field(v, "droppedAttributesCount", "dropped_attributes_count")
}

func (t *transcoder) requiredID(f tag, v jsonv.Value, size int, name string) {
	switch {
	case !v.IsSet():
		t.noteDefect(name + ":absent")
	case !t.id(f, v, size):
		t.noteDefect(name + ":not_an_id")
	}
}

func (t *transcoder) id(f tag, v jsonv.Value, size int) bool {
	i, ok := jsonID(v, size)
	if i.isText {
		f = f.asText()
	}
	if ok {
		t.bytes(f, i.bytes)
	}
	return ok
}

func (t *transcoder) optionalText(f tag, v jsonv.Value) {
	if v.Filled() {
		t.text(f, v.Text())
	}
}

func (t *transcoder) count(f tag, v jsonv.Value) {
	if !v.Truthy() {
		return
	}
	if n, err := strconv.ParseUint(v.Text(), 10, 32); err == nil && n > 0 {
		t.number(f, n)
	}
}

// enum takes a number, or a name in any case, with or without its prefix.
func (t *transcoder) enum(f tag, v jsonv.Value, prefix string, names []string) {
	name := strings.TrimPrefix(strings.ToUpper(v.Str()), prefix)
	if n := slices.Index(names, name); n > 0 {
		t.number(f, uint64(n))
		return
	}
	t.count(f, v)
}

func (t *transcoder) time(f tag, v jsonv.Value) {
	if !v.Filled() {
		return
	}
	if nanos, ok := long(v); ok {
		t.number(f, nanos)
	} else if nanos, err := strconv.ParseUint(v.Text(), 10, 64); err == nil {
		t.number(f, nanos)
	} else {
		t.text(f.asText(), v.Text())
	}
}

// long reads a 64-bit integer as the JavaScript library long.js prints it: two halves, each perhaps signed.
func long(v jsonv.Value) (uint64, bool) {
	low, hasLow := v.Get("low").Int()
	high, hasHigh := v.Get("high").Int()
	return uint64(high)<<32 | uint64(uint32(low)), hasLow && hasHigh
}
