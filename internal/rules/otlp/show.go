package otlp

import "encoding/json"

// ExportsAsJSON returns an export in OTLP's JSON for each span or log record of a payload. If spanID is not empty, it
// returns only the exports for that span.
func ExportsAsJSON(payload []byte, signal Signal, spanID string) (exports []json.RawMessage, err error) {
	if err := check(payload, tracesMessage, 0); err != nil {
		return nil, err
	}
	names := vocabularies[signal]
	unpacked, spans := Trace{Payload: payload}.unpack()
	for _, s := range spans {
		if spanID != "" && string(idsOf(s.span).span.append(nil)) != spanID {
			continue
		}
		from := unpacked.export.origins[s.origin]
		p := printer{Export: &Export{sentAsJSON: true}}
		p.open('{')
		p.key(names.resources[0]).open('[')
		p.open('{')
		p.fields(from.resource, resourceHeader)
		p.key(names.scopes[0]).open('[')
		p.open('{')
		p.fields(from.scope, scopeHeader)
		p.key(names.items[0]).open('[')
		if signal == Logs {
			p.logRecord(s.span)
		} else {
			p.message(s.span, spanMessage)
		}
		exports = append(exports, append(p.b, "]}]}]}"...))
	}
	return exports, nil
}

// logRecord prints the span that stands for a log record as that record.
func (p *printer) logRecord(span []byte) {
	var record writer
	for r := (reader{rest: span}); r.next(); {
		if r.tag != spanAttribute {
			continue
		}
		if key, value := pairOf(r.bytes); text(key.bytes) == BodyKey {
			record.bytes(logBody, value.bytes)
		} else {
			record.bytes(logAttribute, r.bytes)
		}
	}
	p.open('{')
	p.fields(span, logAsSpanMessage)
	p.fields(record.b, logContentMessage)
	p.b = append(p.b, '}')
}
