package api

import (
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/rules/batch"
	"github.com/tracefold/tracefold/internal/rules/otlp"
	"github.com/tracefold/tracefold/internal/rules/spanmap"
	"github.com/tracefold/tracefold/internal/rules/writemode"
)

// pieceBytes is the size into which a large trace is cut, so that the processor can take other keys in between.
const pieceBytes = 1 << 20

var pointerKinds = map[batch.Kind]string{
	batch.Trace:       avro.KindTrace,
	batch.Observation: avro.KindObservation,
	batch.Score:       avro.KindScore,
}

// submission is what one request stores: an object, and a pointer for each entity in it. Filling it does no I/O.
type submission struct {
	caller
	protocol protocol
	arrival  row.Time
	object   raw.Object
	pointers []*avro.Pointer
	// kept and sampledOut count events, for the metrics.
	kept, sampledOut int
}

func (s *submission) addPointer(kind, entityID string, events int, staged bool) *avro.Pointer {
	pointer := &avro.Pointer{
		ProjectID:   s.project.ID,
		Kind:        kind,
		EntityID:    entityID,
		Events:      events,
		Arrival:     s.arrival,
		PublicOnly:  s.publicOnly,
		Staged:      staged,
		Attribution: s.Attribution,
	}
	s.pointers = append(s.pointers, pointer)
	return pointer
}

// addEvents adds one JSON array of batch events for each entity.
func (s *submission) addEvents(events []batch.Accepted, staged bool) {
	type entity struct {
		kind batch.Kind
		id   string
	}
	var entities []entity
	texts := map[entity][]string{}
	add := func(event *batch.Accepted) {
		key := entity{event.Kind, event.EntityID}
		if texts[key] == nil {
			entities = append(entities, key)
		}
		texts[key] = append(texts[key], event.JSON)
	}
	for i := range events {
		add(&events[i])
		if events[i].Wrapper != nil {
			add(events[i].Wrapper)
		}
	}
	var payload []byte
	for _, key := range entities {
		payload = append(payload[:0], '[')
		for _, text := range texts[key] {
			payload = append(payload, text...)
			payload = append(payload, ',')
		}
		payload[len(payload)-1] = ']'
		s.object.Add(s.addPointer(pointerKinds[key.kind], key.id, len(texts[key]), staged), payload)
	}
}

// addSampledOut adds a pointer without events for each observation that sampling has dropped. An update need not name
// its trace, so the processor can only drop it by that pointer.
func (s *submission) addSampledOut(events []batch.Accepted, staged bool) {
	added := map[string]bool{}
	for _, event := range events {
		if event.Kind == batch.Observation && !added[event.EntityID] {
			added[event.EntityID] = true
			s.addPointer(avro.KindObservation, event.EntityID, 0, staged).SampledOut = true
		}
	}
}

// addSpans adds a trace's spans for each of the target tables.
func (s *submission) addSpans(trace otlp.Trace, targets writemode.Targets) error {
	if targets.Direct {
		s.addPieces(avro.KindSpans, trace.ID, trace)
	}
	if !targets.Legacy {
		return nil
	}
	events, err := s.legacyEvents(trace)
	s.addEvents(events, targets.Staging)
	return err
}

// addLogs adds a trace's GenAI events for every entity that their spans may have become.
func (s *submission) addLogs(trace otlp.Trace, targets writemode.Targets) {
	if targets.Direct {
		s.addPieces(avro.KindLogs, trace.ID, trace)
	}
	if targets.Legacy {
		for spanID, logs := range trace.BySpan() {
			s.addPieces(avro.KindObservationLogs, spanmap.LegacyID(spanID), logs)
		}
	}
}

// addPieces lets each piece arrive a microsecond after the last, because of two copies of a span the later one wins.
func (s *submission) addPieces(kind, entityID string, trace otlp.Trace) {
	arrival := s.arrival
	for piece, weight := range trace.Pieces(pieceBytes) {
		pointer := s.addPointer(kind, entityID, piece.Spans, false)
		pointer.Arrival = arrival
		pointer.Expanded = int64(weight)
		if kind == avro.KindSpans && !piece.HasRoot() {
			pointer.Rootless = true
			pointer.Service = xxhash.Sum64String(piece.Service())
		}
		s.object.Add(pointer, piece.Payload)
		arrival++
	}
}

// legacyEvents turns a trace's spans into events of the batch API, which are merged under their own keys.
func (s *submission) legacyEvents(trace otlp.Trace) ([]batch.Accepted, error) {
	spans, err := otlp.Decode(trace.Payload)
	if err != nil {
		return nil, fmt.Errorf("decode: %w", err)
	}
	spanmap.DecodeMetadata(spans, s.Attribution)
	var events []batch.Accepted
	for _, event := range spanmap.Legacy(spans, s.arrival) {
		accepted, err := batch.Accept(event, batch.Rules{})
		if err != nil {
			return nil, err
		}
		events = append(events, accepted)
	}
	return events, nil
}
