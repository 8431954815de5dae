package otlp

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tracefold/tracefold/internal/base/jsonv"
)

const (
	// MaxIDBytes is the longest id that a span may have, as text. The batch API has the same limit.
	MaxIDBytes = 800
	// Every row repeats its resource and scope. Counted once for each span and scope, with fixedWeight for the memory
	// that even an empty one takes, they may come to repeatFactor times maxBytes.
	repeatFactor = 4
	fixedWeight  = 128
	// placeBytes is about the memory that it takes to note a span, a scope or a trace.
	placeBytes = 100
	// A refusal names at most namedScopes scopes, each cut to namedScopeLength characters.
	namedScopes      = 5
	namedScopeLength = 100
)

// Request is an export as it was sent.
type Request struct {
	// Signal is Traces or Logs.
	Signal Signal
	Body   []byte
	AsJSON bool
	// MaxBytes bounds the payloads together.
	MaxBytes int
	// Wanted chooses among log records by their event names. The others are counted as discarded.
	Wanted func(eventName string) bool
	// Hold, if set, is asked for the memory that splitting takes, as it goes. Its error ends the split.
	Hold func(bytes int) error
}

// Split splits a request by trace. The error is ErrMalformed, ErrTooDeep, ErrTooLarge, a *WrongSignalError or that of
// Hold. Decode accepts every payload that it returns. The export shares no memory with the request.
func Split(request Request) (*Export, error) {
	s := splitter{maxBytes: request.MaxBytes, wanted: request.Wanted, hold: request.Hold}
	s.export.Signal = request.Signal
	if request.AsJSON {
		return s.json(request.Body)
	}
	return s.proto(request.Body)
}

// Export is a request, split by trace.
type Export struct {
	// Signal is Traces or Logs. In an export of logs, each span stands for a log record.
	Signal Signal
	// Traces are in the order of their first spans.
	Traces []Trace
	// Rejected counts the spans that failed the shape check. A list of spans that cannot be read counts as one.
	Rejected int
	// Reason says why, for the client. It is empty if Rejected is 0.
	Reason string
	// Discarded counts the log records that are not wanted.
	Discarded int

	origins []origin
	spans   [][]placed // parallel to Traces; they share the memory of the first payloads
	// sentAsJSON and bareIntegers say how the request spelled its values.
	sentAsJSON, bareIntegers bool
}

// Trace is what a request has of one trace.
type Trace struct {
	ID    string
	Spans int
	// Payload is a TracesData message with the spans, their resources and their scopes, in request order.
	// It shares no memory with the request.
	Payload []byte
}

// Refused reports whether the shape check found a defect and left no span, which is answered with 400.
// Logs are never refused so, because an event that was made outside any span is valid.
func (e *Export) Refused() bool { return e.Signal == Traces && e.Rejected > 0 && len(e.Traces) == 0 }

// Origins yields every scope of the request with its resource, in request order, also those without spans.
func (e *Export) Origins() iter.Seq[*Origin] {
	return func(yield func(*Origin) bool) {
		var d decoder
		var resource jsonv.Value
		for i, o := range e.origins {
			if i == 0 || o.group != e.origins[i-1].group {
				resource = d.resource(o.resource)
			}
			if !yield(&Origin{Resource: resource, Scope: d.scope(o.scope)}) {
				return
			}
		}
	}
}

// origin is a ScopeSpans and the ResourceSpans around it, each without its list.
type origin struct {
	group           int // counts the request's ResourceSpans
	resource, scope []byte
}

// placed is an encoded span, the index of its origin, and its position among the request's spans.
type placed struct {
	origin, position int
	span             []byte
}

// splitter collects the spans of a request by trace. Both encodings feed it.
type splitter struct {
	maxBytes int
	export   Export
	// wanted chooses among log records by their event names.
	wanted func(string) bool
	// hold is Request.Hold, and refusal its first error.
	hold    func(bytes int) error
	refusal error
	// index has each trace's position in export.Traces and in spans, by its id.
	index    map[string]int
	spans    [][]placed
	accepted int
	// expandedBytes counts the resource and scope once for each span. See repeatFactor.
	expandedBytes int
	// defects and scopes say why and where spans were rejected.
	defects []string
	scopes  []string
}

// enter sets the origin of the spans that follow.
func (s *splitter) enter(o origin) {
	s.expandedBytes += fixedWeight
	if s.full() {
		return
	}
	memory := placeBytes + headerMemory(o.scope, scopeHeader)
	if last := len(s.export.origins) - 1; last < 0 || s.export.origins[last].group != o.group {
		memory += headerMemory(o.resource, resourceHeader)
	}
	if s.reserve(memory) == nil {
		s.export.origins = append(s.export.origins, o)
	}
}

// headerMemory is what a copy of a resource or scope takes. Each is also decoded by itself, which counts only if it
// is large.
func headerMemory(header []byte, m message) int {
	const large = 64 << 10
	if len(header) < large {
		return len(header)
	}
	return len(header) + partsWeight(header, m, 0)
}

// full reports whether the request is known to be too large. From then on nothing is kept.
func (s *splitter) full() bool { return s.refusal != nil || s.expandedBytes/repeatFactor > s.maxBytes }

// reserve asks for memory. It returns the first refusal from then on.
func (s *splitter) reserve(bytes int) error {
	if s.hold != nil && s.refusal == nil {
		s.refusal = s.hold(bytes)
	}
	return s.refusal
}

// add takes a checked span, or rejects it for its ids.
func (s *splitter) add(span []byte) {
	if s.full() {
		return
	}
	current := len(s.export.origins) - 1
	o := &s.export.origins[current]
	var ids spanIDs
	for r := (reader{rest: span}); r.next(); {
		ids.read(&r)
	}
	if s.export.Signal == Logs && ids.span.isZero() {
		ids.span = id{}
	}
	if defects := ids.defects(); defects != nil {
		s.reject(1, defects...)
		return
	}
	var room [32]byte
	traceID := ids.trace.append(room[:0])
	at, known := s.index[string(traceID)]
	if !known {
		_ = s.reserve(placeBytes) // The splitter keeps the error.
		if s.index == nil {
			s.index = map[string]int{}
		}
		at = len(s.spans)
		s.export.Traces = append(s.export.Traces, Trace{ID: string(traceID)})
		s.spans = append(s.spans, nil)
		s.index[s.export.Traces[at].ID] = at
	}
	s.spans[at] = append(s.spans[at], placed{current, s.accepted, span})
	_ = s.reserve(placeBytes)
	s.accepted++
	s.expandedBytes += fixedWeight + len(o.resource) + len(o.scope)
}

func (s *splitter) reject(spans int, defects ...string) {
	s.export.Rejected += spans
	for _, defect := range defects {
		if !slices.Contains(s.defects, defect) {
			s.defects = append(s.defects, defect)
		}
	}
}

// noteScope notes, for the client, a scope in which spans were rejected.
func (s *splitter) noteScope(scope string) {
	if scope == "" || len(s.scopes) == namedScopes {
		return
	}
	name := fmt.Sprintf("%.*q", namedScopeLength, scope)
	if !slices.Contains(s.scopes, name) {
		s.scopes = append(s.scopes, name)
	}
}

// finish writes the payloads, after making sure that they fit.
func (s *splitter) finish() (*Export, error) {
	total := 0
	for _, spans := range s.spans {
		total += s.payloadSize(spans)
	}
	if s.refusal == nil && (total > s.maxBytes || s.full()) {
		return nil, ErrTooLarge
	}
	if err := s.reserve(total); err != nil {
		return nil, err
	}
	w := writer{make([]byte, 0, total)}
	for i, spans := range s.spans {
		start := len(w.b)
		s.write(&w, spans)
		s.export.Traces[i].Spans = len(spans)
		s.export.Traces[i].Payload = slices.Clip(w.b[start:])
		// From here on the spans lie in the payload, so that the request can be freed.
		next := 0
		for span := range items(w.b[start:]) {
			spans[next].span = span
			next++
		}
	}
	export := s.export
	export.spans = s.spans
	if export.Rejected > 0 {
		words := vocabularies[export.Signal]
		export.Reason = fmt.Sprintf("Invalid OTLP %s: %d of %d %s refused (%s)",
			words.export, export.Rejected, export.Rejected+s.accepted, words.plural, strings.Join(s.defects, ", "))
		if len(s.scopes) > 0 {
			export.Reason += " in scopes " + strings.Join(s.scopes, ", ")
		}
	}
	return &export, nil
}

func (s *splitter) write(w *writer, spans []placed) {
	for group := range runs(s.export.origins, spans, sameResource) {
		w.number(exportResourceSpans, uint64(s.resourceSize(group)))
		w.b = append(w.b, s.export.origins[group[0].origin].resource...)
		for scoped := range runs(s.export.origins, group, sameScope) {
			w.number(groupItem, uint64(s.scopeSize(scoped)))
			w.b = append(w.b, s.export.origins[scoped[0].origin].scope...)
			for _, p := range scoped {
				w.bytes(groupItem, p.span)
			}
		}
	}
}

func sameResource(origins []origin, a, b int) bool { return origins[a].group == origins[b].group }
func sameScope(_ []origin, a, b int) bool          { return a == b }

// runs yields each run of neighbouring spans whose origins are the same.
func runs(origins []origin, spans []placed, same func(origins []origin, a, b int) bool) iter.Seq[[]placed] {
	return func(yield func([]placed) bool) {
		for start, end := 0, 0; start < len(spans); start = end {
			for end < len(spans) && same(origins, spans[start].origin, spans[end].origin) {
				end++
			}
			if !yield(spans[start:end]) {
				return
			}
		}
	}
}

func (s *splitter) payloadSize(spans []placed) (size int) {
	for group := range runs(s.export.origins, spans, sameResource) {
		size += fieldSize(s.resourceSize(group))
	}
	return size
}

func (s *splitter) resourceSize(spans []placed) int {
	size := len(s.export.origins[spans[0].origin].resource)
	for scoped := range runs(s.export.origins, spans, sameScope) {
		size += fieldSize(s.scopeSize(scoped))
	}
	return size
}

func (s *splitter) scopeSize(spans []placed) int {
	size := len(s.export.origins[spans[0].origin].scope)
	for _, p := range spans {
		size += fieldSize(len(p.span))
	}
	return size
}

// fieldSize is the size of a delimited field whose tag takes one byte.
func fieldSize(content int) int { return 1 + protowire.SizeBytes(content) }

// Reply returns the response to e, with partial_success if spans or log records were rejected.
func Reply(e *Export, asJSON bool) []byte {
	const (
		partialSuccess = 1<<3 | delimited
		rejectedSpans  = 1<<3 | varint
		errorMessage   = 2<<3 | delimited
	)
	switch {
	case asJSON && e.Rejected == 0:
		return []byte("{}")
	case asJSON:
		b := fmt.Appendf(nil, `{"partialSuccess":{%q:"%d","errorMessage":`, vocabularies[e.Signal].rejected, e.Rejected)
		return append(jsonv.AppendQuoted(b, e.Reason), "}}"...)
	case e.Rejected == 0:
		return []byte{}
	}
	var w writer
	partial := w.open(partialSuccess)
	w.number(rejectedSpans, uint64(e.Rejected))
	w.text(errorMessage, e.Reason)
	w.close(partial)
	return w.b
}
