package otlp

// SplitProto splits a protobuf ExportTraceServiceRequest by trace. The payloads together may take maxBytes.
// The error is ErrMalformed, ErrTooDeep or ErrTooLarge. Decode accepts every payload that it returns.
func SplitProto(body []byte, maxBytes int) (*Export, error) {
	s := splitter{maxBytes: maxBytes}
	r := reader{rest: body}
	for group := 0; r.next(); group++ {
		if r.tag == exportResourceSpans {
			if err := s.protoResource(group, r.bytes); err != nil {
				return nil, err
			}
		}
	}
	if r.broken {
		return nil, errWire
	}
	return s.finish()
}

func (s *splitter) protoResource(group int, b []byte) error {
	if err := check(b, resourceHeader, 0); err != nil {
		return err
	}
	resource := header(b)
	for r := (reader{rest: b}); r.next(); {
		if r.tag == groupItem {
			if err := s.protoScope(origin{group: group, resource: resource}, r.bytes); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *splitter) protoScope(o origin, b []byte) error {
	if err := check(b, scopeHeader, 0); err != nil {
		return err
	}
	o.scope = header(b)
	s.enter(o)
	rejected := s.export.Rejected
	for r := (reader{rest: b}); r.next(); {
		if r.tag == groupItem {
			if err := check(r.bytes, spanMessage, 0); err != nil {
				return err
			}
			s.add(r.bytes)
		}
	}
	if s.export.Rejected > rejected {
		s.blame(new(decoder).scope(o.scope).Name)
	}
	return nil
}

// header copies a ResourceSpans or ScopeSpans without its list.
func header(b []byte) []byte {
	var w writer
	for r := (reader{rest: b}); r.next(); {
		if r.tag == groupOwner || r.tag == groupSchemaURL {
			w.bytes(r.tag, r.bytes)
		}
	}
	return w.b
}
