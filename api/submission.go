package api

import (
	"math"
	"net/http"

	"github.com/cespare/xxhash/v2"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/chunk"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/rules/batch"
	"github.com/tracefold/tracefold/internal/rules/otlp"
	"github.com/tracefold/tracefold/internal/rules/spanmap"
	"github.com/tracefold/tracefold/internal/rules/writemode"
)

const (
	// pieceBytes is the weight into which an entity's events are cut, so that the processor can take other keys in
	// between, and need not decode them all at once.
	pieceBytes = 1 << 20
	// legacySpans is about how many spans of a trace become batch events together. The spans of a longer trace are
	// stored as if they had come in several requests.
	legacySpans = 10_000
)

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
	// array is where one payload of events after the other is put together.
	array []byte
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

// addEvents adds the batch events of each entity.
func (s *submission) addEvents(events []batch.Accepted, staged bool) {
	type entity struct {
		kind batch.Kind
		id   string
	}
	var groups [][]*batch.Accepted
	positions := map[entity]int{}
	size := 0
	add := func(event *batch.Accepted) {
		key := entity{event.Kind, event.EntityID}
		position, known := positions[key]
		if !known {
			position = len(groups)
			positions[key] = position
			groups = append(groups, nil)
		}
		groups[position] = append(groups[position], event)
		size += len(event.JSON)
	}
	for i := range events {
		add(&events[i])
		if events[i].Wrapper != nil {
			add(events[i].Wrapper)
		}
	}
	s.object.Expect(size)
	for _, group := range groups {
		s.addEventPieces(group, staged)
	}
}

// addEventPieces adds one entity's events as JSON arrays. Each arrives a microsecond after the last, because of two
// events with the same time the later one wins.
func (s *submission) addEventPieces(events []*batch.Accepted, staged bool) {
	arrival := s.arrival
	for piece := range chunk.ByWeight(events, pieceBytes, func(event *batch.Accepted) int { return event.Weight }) {
		pointer := s.addPointer(pointerKinds[piece[0].Kind], piece[0].EntityID, len(piece), staged)
		pointer.Arrival = arrival
		for _, event := range piece {
			pointer.Expanded += int64(event.Weight)
		}
		s.object.Add(pointer, s.asArray(piece))
		arrival++
	}
}

// asArray returns events as a JSON array, which is valid until the next call.
func (s *submission) asArray(events []*batch.Accepted) []byte {
	size := len("[")
	for _, event := range events {
		size += len(event.JSON) + len(",")
	}
	if size > cap(s.array) {
		// A root's trace is about as large as its observation, and should fit too.
		s.array = make([]byte, 0, size+size/16)
	}
	array := s.array[:0]
	array = append(array, '[')
	for _, event := range events {
		array = append(append(array, event.JSON...), ',')
	}
	array[len(array)-1] = ']'
	return array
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
func (s *submission) addSpans(c *call, trace otlp.Trace, targets writemode.Targets) error {
	if targets.Direct {
		if err := s.addPieces(c, avro.KindSpans, trace.ID, trace); err != nil {
			return err
		}
	}
	if !targets.Legacy {
		return nil
	}
	partWeight := math.MaxInt
	if trace.Spans > legacySpans {
		partWeight = (otlp.SpanOverhead + len(trace.Payload)/trace.Spans) * legacySpans
	}
	for part, weight := range trace.Pieces(partWeight) {
		events, err := s.legacyEvents(c, part, weight)
		if err != nil {
			return err
		}
		if err := c.holdEvents(events); err != nil {
			return err
		}
		s.addEvents(events, targets.Staging)
	}
	return nil
}

// addLogs adds a trace's GenAI events for every entity that their spans may have become.
func (s *submission) addLogs(c *call, trace otlp.Trace, targets writemode.Targets) error {
	if targets.Direct {
		if err := s.addPieces(c, avro.KindLogs, trace.ID, trace); err != nil {
			return err
		}
	}
	if !targets.Legacy {
		return nil
	}
	for spanID, logs := range trace.BySpan() {
		if err := s.addPieces(c, avro.KindObservationLogs, spanmap.LegacyID(spanID), logs); err != nil {
			return err
		}
	}
	return nil
}

// addPieces lets each piece arrive a microsecond after the last, because of two copies of a span the later one wins.
func (s *submission) addPieces(c *call, kind, entityID string, trace otlp.Trace) error {
	arrival := s.arrival
	for piece, weight := range trace.Pieces(pieceBytes) {
		if err := c.gate.limits.checkWeight(weight); err != nil {
			return err
		}
		if err := c.hold(pointerMemory); err != nil {
			return err
		}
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
	return nil
}

// legacyEvents turns a trace's spans into events of the batch API, which are merged under their own keys.
func (s *submission) legacyEvents(c *call, trace otlp.Trace, weight int) (events []batch.Accepted, err error) {
	// A root's texts are printed for its observation and for its trace, and each event repeats the resource.
	memory := 2*weight + mappedSpanMemory*trace.Spans + memoryPerWeight*trace.PartsWeight()
	err = c.borrow(memory, func() error {
		spans, err := otlp.Decode(trace.Payload)
		if err != nil {
			return notForLegacyTables(err)
		}
		spanmap.DecodeMetadata(spans, s.Attribution)
		for _, event := range spanmap.Legacy(spans, s.arrival) {
			accepted, err := batch.Accept(event, batch.Rules{})
			if err != nil {
				return notForLegacyTables(err)
			}
			events = append(events, accepted)
		}
		return nil
	})
	return events, err
}

func notForLegacyTables(err error) error {
	return refuse(http.StatusBadRequest, "A span cannot be stored in the legacy tables: %v", err)
}
