package main

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

const (
	agentService = "agent-worker"
	agentScope   = "opentelemetry.instrumentation.genai"
)

// agentExport writes a request of traces or of logs, which differ only in their records.
func (b *body) agentExport(records func()) {
	b.field(1, func() {
		b.field(1, func() { b.attributes(1, attribute{key: "service.name", text: agentService}) })
		b.field(2, func() {
			b.field(1, func() { b.textField(1, agentScope) })
			records()
		})
	})
}

func (b *body) attributes(number protowire.Number, attributes ...attribute) {
	for _, a := range attributes {
		b.field(number, func() {
			b.textField(1, a.key)
			b.field(2, func() {
				if a.text != "" {
					b.textField(1, a.text)
					return
				}
				b.bytes = protowire.AppendTag(b.bytes, 3, protowire.VarintType)
				b.bytes = protowire.AppendVarint(b.bytes, uint64(a.number))
			})
		})
	}
}

// agentSpans writes an ExportTraceServiceRequest.
func (b *body) agentSpans(spans []agentSpan) {
	b.agentExport(func() {
		for _, s := range spans {
			b.field(2, func() {
				b.spanHeader(&s.span)
				b.attributes(9, s.attributes...)
				b.attributes(9, s.messages...)
			})
		}
	})
}

// agentLogs writes an ExportLogsServiceRequest, with one event for the messages of each model call.
func (b *body) agentLogs(spans []agentSpan) {
	b.agentExport(func() {
		for _, s := range spans {
			if len(s.messages) == 0 {
				continue
			}
			b.field(2, func() {
				b.timeField(1, s.end)
				b.attributes(6, s.messages...)
				b.idField(9, s.traceID[:]...)
				b.idField(10, s.id)
				b.textField(12, "gen_ai.client.inference.operation.details")
			})
		}
	})
}

// agentJSON writes an ExportTraceServiceRequest as JSON.
func (b *body) agentJSON(spans []agentSpan) {
	b.text(`{"resourceSpans":[{"resource":{"attributes":`)
	b.jsonAttributes([]attribute{{key: "service.name", text: agentService}})
	b.text(`},"scopeSpans":[{"scope":{"name":"`, agentScope, `"},"spans":[`)
	for _, s := range spans {
		b.text(`{"traceId":"`)
		b.hex(s.traceID[:]...)
		b.text(`","spanId":"`)
		b.hex(s.id)
		if !s.isRoot() {
			b.text(`","parentSpanId":"`)
			b.hex(s.parent)
		}
		b.text(`","name":"`, s.name, `","startTimeUnixNano":"`)
		b.number(uint64(s.start.UnixNano()))
		b.text(`","endTimeUnixNano":"`)
		b.number(uint64(s.end.UnixNano()))
		b.text(`","attributes":`)
		b.jsonAttributes(slices.Concat(s.attributes, s.messages))
		b.text(`},`)
	}
	b.closeList(`]}]}]}`)
}

// jsonAttributes escapes only quotes, because the workload's text has nothing else that needs it.
func (b *body) jsonAttributes(attributes []attribute) {
	b.text(`[`)
	for _, a := range attributes {
		b.text(`{"key":"`, a.key)
		if a.text != "" {
			b.text(`","value":{"stringValue":"`, strings.ReplaceAll(a.text, `"`, `\"`))
		} else {
			b.text(`","value":{"intValue":"`)
			b.number(uint64(a.number))
		}
		b.text(`"}},`)
	}
	b.closeList(`]`)
}
