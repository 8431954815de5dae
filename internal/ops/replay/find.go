package replay

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
	"github.com/tracefold/tracefold/internal/rules/entity"
	"github.com/tracefold/tracefold/internal/rules/otlp"
)

// readAtOnce bounds the ranges that are in memory. Each may hold a whole trace, of which one span is wanted.
const readAtOnce = 32

// Event is an event of the batch API as it was accepted, or an OTLP export in JSON with one span or log record.
type Event struct {
	Arrival time.Time       `json:"arrival"`
	Object  string          `json:"object"`
	JSON    json.RawMessage `json:"event"`
	// Implied marks the event that the API made to give an observation a trace.
	Implied bool `json:"implied,omitempty"`
}

// Found is the events behind a row, in order of arrival.
type Found struct {
	ProjectID string `json:"projectId"`
	Kind      string `json:"kind"`
	ID        string `json:"id"`
	// TraceID is set for a span.
	TraceID string  `json:"traceId,omitempty"`
	Events  []Event `json:"events"`
	// Warnings say which events have expired or cannot be read.
	Warnings []string `json:"warnings,omitempty"`
}

// Find returns the events of the one entity that a query names, or ErrNotFound.
func (s Service) Find(ctx context.Context, q Query) (Found, error) {
	project, err := s.project(ctx, q.Project)
	if err != nil {
		return Found{}, err
	}
	telemetry.Audit(ctx, s.Log, "read raw events", "project", project.ID, "id", q.ID)
	q.Kind = strings.ToLower(q.Kind)
	sub, err := s.locate(ctx, project.ID, q)
	if err != nil {
		return Found{}, err
	}
	found := Found{ProjectID: project.ID, Kind: sub.kind, ID: sub.ID}
	if sub.spanID != "" {
		found.ID, found.TraceID = sub.spanID, sub.ID
	}
	pointers, err := s.pointersOf(ctx, sub)
	if err != nil {
		return found, err
	}
	found.Events, found.Warnings, err = Read(ctx, s.Raw, pointers, sub.spanID)
	if err != nil {
		return found, err
	}
	switch {
	case len(found.Events) == 0:
		found.Warnings = append(found.Warnings, "All of its events have expired or are gone.")
	case !sub.needed.IsZero() && found.Events[0].Arrival.Truncate(time.Millisecond).After(sub.needed):
		since := sub.needed.Format(time.RFC3339)
		found.Warnings = append(found.Warnings,
			"Its events from "+since+" until the first one shown have expired or are gone.")
	}
	return found, nil
}

// pointersOf scans the key's home partition under each partition count that there has been. A pointer that was sent
// elsewhere has been forwarded to one of those.
func (s Service) pointersOf(ctx context.Context, sub subject) (pointers []avro.Pointer, err error) {
	offsets, err := s.between(ctx, sub.from, sub.to)
	if err != nil {
		return nil, err
	}
	key := kafka.RecordKey(sub.ProjectID, sub.ID)
	homes := map[int32]bool{}
	for _, partitionCount := range s.Catalog.PartitionCounts() {
		homes[kafka.Home(key, partitionCount)] = true
	}
	for _, topic := range slices.Sorted(maps.Keys(offsets)) {
		maps.DeleteFunc(offsets[topic], func(partition int32, _ kafka.Range) bool { return !homes[partition] })
		err := s.Kafka.Scan(ctx, topic, offsets[topic], func(records []*kgo.Record) error {
			for _, record := range records {
				if !bytes.Equal(record.Key, key) {
					continue
				}
				// A pointer shares the memory of its value, which must not keep the whole fetch alive.
				p, err := pointerIn(&kgo.Record{Value: bytes.Clone(record.Value)})
				if err != nil {
					return err
				}
				if entity.KeyOf(&p) == sub.Key {
					pointers = append(pointers, p)
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return pointers, nil
}

// Read returns the events behind pointers of one entity in order of arrival, each once, and a warning for each
// request whose events cannot be read. Given a span id, it leaves out the trace's other spans.
func Read(
	ctx context.Context, store raw.Store, pointers []avro.Pointer, spanID string,
) (events []Event, warnings []string, err error) {
	events = []Event{}
	for chunk := range slices.Chunk(byDelivery(pointers), readAtOnce) {
		frames, err := store.Read(ctx, slices.Concat(chunk...))
		if err != nil {
			return nil, nil, err
		}
		for _, copies := range chunk {
			best := max(slices.IndexFunc(frames[:len(copies)], func(f raw.Frame) bool { return f != nil }), 0)
			read, err := eventsIn(copies[best], frames[best], spanID)
			if err != nil {
				arrival := copies[0].Arrival.Std().Format(time.RFC3339Nano)
				warnings = append(warnings, fmt.Sprintf("What arrived at %s cannot be read: %v.", arrival, err))
			}
			events = append(events, read...)
			frames = frames[len(copies):]
		}
	}
	return events, warnings, nil
}

// byDelivery groups the pointers to the same events, in order of arrival, with one pointer for each object.
// A replayed dead letter has its events in a second object, which may outlive the first.
func byDelivery(pointers []avro.Pointer) (deliveries [][]*avro.Pointer) {
	indexes := map[raw.Delivery]int{}
	for i := range pointers {
		p := &pointers[i]
		if p.Object == "" {
			continue
		}
		index, known := indexes[raw.DeliveryOf(p)]
		if !known {
			index = len(deliveries)
			indexes[raw.DeliveryOf(p)] = index
			deliveries = append(deliveries, nil)
		}
		sameObject := func(other *avro.Pointer) bool { return other.Object == p.Object }
		if !slices.ContainsFunc(deliveries[index], sameObject) {
			deliveries[index] = append(deliveries[index], p)
		}
	}
	slices.SortStableFunc(deliveries, func(a, b []*avro.Pointer) int { return cmp.Compare(a[0].Arrival, b[0].Arrival) })
	return deliveries
}

func eventsIn(p *avro.Pointer, frame raw.Frame, spanID string) (events []Event, err error) {
	payload, err := frame.Payload(p)
	if err != nil {
		return nil, err
	}
	if p.Kind == avro.KindSpans || p.HasLogs() {
		signal := otlp.Traces
		if p.HasLogs() {
			signal = otlp.Logs
		}
		exports, err := otlp.ExportsAsJSON(payload, signal, spanID)
		for _, export := range exports {
			events = append(events, Event{Arrival: p.Arrival.Std(), Object: p.Object, JSON: export})
		}
		return events, err
	}
	list, err := jsonv.Parse(string(payload))
	for _, item := range list.Items() {
		// See batch.Accepted.JSON.
		var note jsonv.Value
		if pair := item.Items(); len(pair) == 2 {
			item, note = pair[0], pair[1]
		}
		events = append(events, Event{
			p.Arrival.Std(), p.Object, json.RawMessage(item.Source()), note.Get("wrapper").Truthy(),
		})
	}
	return events, err
}
