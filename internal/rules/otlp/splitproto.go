package otlp

// SplitProto is Split for a protobuf ExportTraceServiceRequest whose memory nobody counts.
func SplitProto(body []byte, maxBytes int) (*Export, error) {
	return Split(Request{Signal: Traces, Body: body, MaxBytes: maxBytes})
}

func (s *splitter) proto(body []byte) (*Export, error) {
	if err := checkProtoSignal(body, s.export.Signal); err != nil {
		return nil, err
	}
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
			if err := s.protoItem(r.bytes); err != nil {
				return err
			}
		}
	}
	if s.export.Rejected > rejected && !s.full() {
		s.noteScope(new(decoder).scope(o.scope).Name)
	}
	return nil
}

func (s *splitter) protoItem(b []byte) error {
	if s.export.Signal == Logs {
		return s.protoLogRecord(b)
	}
	if err := check(b, spanMessage, 0); err != nil {
		return err
	}
	s.add(b)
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
