package api

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
	"github.com/tracefold/tracefold/internal/rules/batch"
)

const (
	// storeTimeout ends a request before the 5 s after which Langfuse's SDKs give up. A large one gets more.
	storeTimeout   = 4 * time.Second
	timePerMiB     = 200 * time.Millisecond
	pointerReserve = 256
)

var kinds = map[batch.Kind]string{batch.Trace: avro.KindTrace, batch.Observation: avro.KindObservation, batch.Score: avro.KindScore}

// submission is what one request stores: an object, and a pointer for each entity in it.
type submission struct {
	caller
	arrival  row.Time
	object   raw.Object
	pointers []*avro.Pointer
	// kept and sampledOut count events.
	kept, sampledOut int
}

// newSubmission stamps a request. No two get the same stamp from one process, even if its clock steps back.
func (s *Server) newSubmission(c *call) *submission {
	for {
		last := s.lastArrival.Load()
		arrival := row.Time(max(time.Now().UnixMicro(), last+1))
		if s.lastArrival.CompareAndSwap(last, int64(arrival)) {
			return &submission{caller: c.caller, arrival: arrival, object: s.Raw.NewObject(raw.Events, c.project.ID, arrival.Std())}
		}
	}
}

func (sub *submission) point(kind, entityID string, events int, staged bool) *avro.Pointer {
	p := &avro.Pointer{
		ProjectID: sub.project.ID, Kind: kind, EntityID: entityID, Events: events,
		Arrival: sub.arrival, PublicOnly: sub.publicOnly, Staged: staged, Attribution: sub.Attribution,
	}
	sub.pointers = append(sub.pointers, p)
	return p
}

// addEvents groups batch events by entity, and leaves out those of traces that are sampled out.
func (s *Server) addEvents(sub *submission, events []batch.Accepted, staged bool) {
	type entity struct {
		kind batch.Kind
		id   string
		// dropped observations leave a pointer without events, so that updates which name no trace can follow them.
		dropped bool
	}
	var order []entity
	texts := map[entity][]string{}
	for _, event := range events {
		traceID := event.TraceID
		if event.Wrapper != nil {
			traceID = event.Wrapper.TraceID
		}
		dropped := !s.Sampling.Keep(sub.project.ID, traceID)
		if dropped {
			sub.sampledOut++
		} else {
			sub.kept++
		}
		for _, e := range []*batch.Accepted{&event, event.Wrapper} {
			if e == nil || (dropped && e.Kind != batch.Observation) {
				continue
			}
			key := entity{e.Kind, e.EntityID, dropped}
			if texts[key] == nil {
				order = append(order, key)
			}
			texts[key] = append(texts[key], e.JSON)
		}
	}
	var payload []byte
	for _, key := range order {
		if key.dropped {
			sub.point(kinds[key.kind], key.id, 0, staged).SampledOut = true
			continue
		}
		payload = payload[:0]
		for _, text := range texts[key] {
			payload = append(append(payload, ','), text...)
		}
		payload[0] = '['
		payload = append(payload, ']')
		sub.object.Add(sub.point(kinds[key.kind], key.id, len(texts[key]), staged), payload)
	}
}

// submit returns once the object is stored and Kafka has acknowledged every pointer, in that order:
// a pointer must never be seen before its object.
func (s *Server) submit(c *call, sub *submission, protocol string) error {
	size := len(sub.object.Data) + pointerReserve*len(sub.pointers)
	ctx, cancel := context.WithTimeout(c.Request.Context(), storeTimeout+time.Duration(size>>20)*timePerMiB)
	defer cancel()
	if len(sub.object.Data) > 0 {
		if err := s.objects.Put(ctx, sub.object, sub.pointers); err != nil {
			if objstore.Throttled(err) {
				s.Lanes.Throttled(sub.project.ID, time.Now())
			}
			return telemetry.At(fmt.Errorf("store the raw object: %w", err), sub.pointers[0])
		}
	}
	topics := s.Lanes.Route(sub.project.ID, strings.HasPrefix(protocol, "otlp"), sub.pointers, time.Now())
	records := make([]*kgo.Record, len(sub.pointers))
	for i, p := range sub.pointers {
		records[i] = &kgo.Record{
			Topic: topics[i], Partition: kafka.ByKey, Key: kafka.RecordKey(p.ProjectID, p.EntityID), Value: avro.Pointers.Append(make([]byte, 0, pointerReserve+len(p.EntityID)), p),
		}
	}
	if err := kafka.Send(s.producer, records...)(ctx); err != nil {
		return telemetry.At(err, sub.pointers[0])
	}
	if len(sub.object.Data) == 0 {
		s.markers.Add(sub.pointers)
	}
	s.Lanes.Sent(sub.project.ID, sub.pointers, records, time.Now())
	s.events.WithLabelValues(protocol, "accepted").Add(float64(sub.kept))
	s.events.WithLabelValues(protocol, "sampled_out").Add(float64(sub.sampledOut))
	return nil
}
