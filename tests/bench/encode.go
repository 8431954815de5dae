package main

import (
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// body is a request in the making. It is written by hand, because marshalling would take CPU from the pipeline.
type body struct{ bytes []byte }

func (b *body) text(pieces ...string) {
	for _, piece := range pieces {
		b.bytes = append(b.bytes, piece...)
	}
}

func (b *body) number(n uint64) { b.bytes = strconv.AppendUint(b.bytes, n, 10) }

func (b *body) hex(ids ...uint64) {
	for _, id := range ids {
		var raw [8]byte
		binary.BigEndian.PutUint64(raw[:], id)
		b.bytes = hex.AppendEncode(b.bytes, raw[:])
	}
}

func (b *body) time(t time.Time) { b.bytes = t.UTC().AppendFormat(b.bytes, time.RFC3339Nano) }

// input, output and usage write JSON, which both protocols carry.
func (b *body) input(s *span) {
	if s.kind == generation {
		half := len(s.prompt) / 2
		b.text(`[{"role":"system","content":"`, s.prompt[:half],
			`"},{"role":"user","content":"`, s.prompt[half:], `"}]`)
	} else {
		b.text(`{"query":"`, s.prompt, `"}`)
	}
}

func (b *body) output(s *span) {
	if s.kind == generation {
		b.text(`{"role":"assistant","content":"`, s.reply, `"}`)
	} else {
		b.text(`{"result":"`, s.reply, `"}`)
	}
}

func (b *body) usage(s *span) {
	b.text(`{"input":`)
	b.number(uint64(len(s.prompt) / 4))
	b.text(`,"output":`)
	b.number(uint64(len(s.reply) / 4))
	b.text(`}`)
}

const (
	traceName  = "support-agent"
	tags       = `["support","web"]`
	parameters = `{"temperature":0.2}`
	region     = "eu-west"
)

// field writes a protobuf field that has a length.
func (b *body) field(number protowire.Number, content func()) {
	b.bytes = protowire.AppendTag(b.bytes, number, protowire.BytesType)
	from := len(b.bytes)
	content()
	var length [binary.MaxVarintLen64]byte
	b.bytes = slices.Insert(b.bytes, from, protowire.AppendVarint(length[:0], uint64(len(b.bytes)-from))...)
}

func (b *body) textField(number protowire.Number, text string) {
	b.bytes = protowire.AppendString(protowire.AppendTag(b.bytes, number, protowire.BytesType), text)
}

func (b *body) idField(number protowire.Number, ids ...uint64) {
	b.field(number, func() {
		for _, id := range ids {
			b.bytes = binary.BigEndian.AppendUint64(b.bytes, id)
		}
	})
}

func (b *body) timeField(number protowire.Number, t time.Time) {
	b.bytes = protowire.AppendFixed64(protowire.AppendTag(b.bytes, number, protowire.Fixed64Type), uint64(t.UnixNano()))
}

// keyValue writes a KeyValue whose value is a string.
func (b *body) keyValue(number protowire.Number, key string, value func()) {
	b.field(number, func() {
		b.textField(1, key)
		b.field(2, func() { b.field(1, value) })
	})
}

// export writes an ExportTraceServiceRequest. With rootOnly, no other span has the trace's fields.
func (b *body) export(spans []span, rootOnly bool) {
	b.field(1, func() {
		b.field(1, func() { b.keyValue(1, "service.name", func() { b.text("helpdesk") }) })
		b.field(2, func() {
			b.field(1, func() { b.textField(1, "langfuse-sdk") })
			for i := range spans {
				b.field(2, func() { b.otlpSpan(&spans[i], !rootOnly || spans[i].isRoot()) })
			}
		})
	})
}

// spanHeader writes the ids, the name and the times of a span.
func (b *body) spanHeader(s *span) {
	b.idField(1, s.traceID[:]...)
	b.idField(2, s.id)
	if !s.isRoot() {
		b.idField(4, s.parent)
	}
	b.textField(5, s.name)
	b.timeField(7, s.start)
	b.timeField(8, s.end)
}

func (b *body) otlpSpan(s *span, traceFields bool) {
	attribute := func(key string, value func()) { b.keyValue(9, key, value) }
	plain := func(key, value string) { attribute(key, func() { b.text(value) }) }
	b.spanHeader(s)
	plain("langfuse.observation.type", s.kind)
	plain("langfuse.observation.metadata.region", region)
	attribute("langfuse.observation.input", func() { b.input(s) })
	attribute("langfuse.observation.output", func() { b.output(s) })
	if s.kind == generation {
		plain("langfuse.observation.model.name", s.model)
		plain("langfuse.observation.model.parameters", parameters)
	}
	if s.kind == generation && !s.noUsage {
		attribute("langfuse.observation.usage_details", func() { b.usage(s) })
	}
	if traceFields {
		plain("langfuse.trace.name", traceName)
		plain("langfuse.trace.tags", tags)
		attribute("user.id", func() { b.text("user-"); b.number(s.user) })
		attribute("session.id", func() { b.text("session-"); b.number(s.session) })
	}
}

// events writes a request of the batch API. Each event is followed by a comma.
func (b *body) events(spans []span, write func(*body, *span)) {
	b.text(`{"batch":[`)
	for i := range spans {
		write(b, &spans[i])
	}
	b.closeList(`]}`)
}

// closeList puts an ending in the place of the comma after a list's last item.
func (b *body) closeList(ending string) { b.bytes = append(b.bytes[:len(b.bytes)-1], ending...) }

// event leaves the event's body open for more fields.
func (b *body) event(kind, action string, s *span, at time.Time) {
	b.text(`{"id":"`, kind, action, `-`)
	b.hex(s.id)
	b.text(`","type":"`, kind, action, `","timestamp":"`)
	b.time(at)
	b.text(`","body":{"id":"`)
	if kind != "trace" {
		b.hex(s.id)
		b.text(`","traceId":"`)
	}
	b.hex(s.traceID[:]...)
	b.text(`"`)
}

// create writes what is known when a span starts. A root brings its trace.
func (b *body) create(s *span) {
	if s.isRoot() {
		b.event("trace", "-create", s, s.start)
		b.text(`,"name":"`, traceName, `","tags":`, tags, `,"userId":"user-`)
		b.number(s.user)
		b.text(`","sessionId":"session-`)
		b.number(s.session)
		b.text(`"}},`)
	}
	b.event(s.kind, "-create", s, s.start)
	b.text(`,"name":"`, s.name, `","metadata":{"region":"`, region, `"},"startTime":"`)
	b.time(s.start)
	if !s.isRoot() {
		b.text(`","parentObservationId":"`)
		b.hex(s.parent)
	}
	b.text(`","input":`)
	b.input(s)
	if s.kind == generation {
		b.text(`,"model":"`, s.model, `","modelParameters":`, parameters)
	}
	b.text(`}},`)
}

// update writes what is known when a span ends.
func (b *body) update(s *span) {
	b.event(s.kind, "-update", s, s.end)
	b.text(`,"endTime":"`)
	b.time(s.end)
	b.text(`","output":`)
	b.output(s)
	if s.kind == generation {
		b.text(`,"usageDetails":`)
		b.usage(s)
	}
	b.text(`}},`)
}
