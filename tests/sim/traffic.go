package sim

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/rules/batch"
	"github.com/tracefold/tracefold/internal/rules/entity"
	"github.com/tracefold/tracefold/internal/rules/otlp"
)

const (
	clientRole = "api"
	rootSpan   = "00000000000000a1"
	// pricedModel is in the shipped price list, at tokenPrice for each input token.
	pricedModel           = "gpt-4o"
	tokenPrice  row.Money = 2_500_000
)

// drawTraces gives every tenant the same ids, so that a key which lacks the project mixes them up.
func (w *world) drawTraces() {
	tenants := 1 + w.random.IntN(3)
	tracesEach := 2 + w.random.IntN(3)
	for tenant := range tenants {
		for number := range tracesEach {
			t := &trace{
				project: fmt.Sprint("p", tenant),
				id:      fmt.Sprint("trace", number),
				isOTLP:  number%2 == 0,
				user:    pick(w.scheduler, "ann", "bob"),
				public:  w.besideLangfuse,
			}
			if t.isOTLP {
				t.id = fmt.Sprintf("%030dc%d", 0, number+1)
			}
			w.traces = append(w.traces, t)
		}
	}
}

// text returns a value that no other event has, and that says whose it is.
func (w *world) text(t *trace) string {
	w.texts++
	return fmt.Sprint(t.project, ":", w.texts)
}

// drawTime returns a unique time. Some are in another minute or on another day, which moves a row's sort key.
func (w *world) drawTime() row.Time {
	w.texts++
	const day = 24 * time.Hour
	back := pick(w.scheduler, 0, 0, 0, 0, 0, 2*time.Minute, day, pick(w.scheduler, 30*day, 60*day))
	back += time.Duration(w.random.IntN(5)) * time.Second
	return row.TimeOf(w.start.Add(-back)) + row.Time(w.texts)*row.Millisecond
}

// drawSpan mostly sends a span for the first time or as it was. Otherwise the copy has changed, and may have moved.
func (w *world) drawSpan(t *trace) span {
	id := pick(w.scheduler, rootSpan, "00000000000000a2", "00000000000000a3")
	if !w.calm && w.chance(0.03) {
		return span{id: "00000000000000ff", name: refusedName, start: row.TimeOf(w.start)}
	}
	last, wasSent := t.lastCopies[id]
	if wasSent && w.chance(0.3) {
		return last
	}
	s := span{id: id, name: w.text(t), start: w.drawTime()}
	if wasSent && w.chance(0.5) {
		s.start = last.start
	}
	if id == rootSpan {
		s.user = t.user
	} else {
		s.tokens = 1 + w.random.IntN(1000)
	}
	if id == rootSpan || w.chance(0.3) {
		s.session = w.text(t)
	}
	if t.lastCopies == nil {
		t.lastCopies = map[string]span{}
	}
	t.lastCopies[id] = s
	return s
}

func (w *world) drawDelivery(t *trace) *delivery {
	d := &delivery{trace: t, key: entity.Key{ProjectID: t.project, ID: t.id}}
	e := event{at: w.drawTime(), name: w.text(t)}
	switch {
	case w.chance(0.25):
		d.key.Kind, d.key.ID = avro.KindScore, t.scoreID()
		e.kind, e.traceID = "score-create", t.id
		e.name = pick(w.scheduler, t.project+":quality", t.project+":quality", e.name)
		e.tokens = w.texts
		if !w.calm && w.chance(0.05) {
			d.key.ID, e.name = t.id+"-refused", refusedName
		}
	case t.isOTLP:
		d.key.Kind = avro.KindSpans
		d.spans = []span{w.drawSpan(t)}
		if other := w.drawSpan(t); other.id != d.spans[0].id && w.chance(0.5) {
			d.spans = append(d.spans, other)
		}
		return d
	case w.chance(0.4):
		d.key.Kind = avro.KindTrace
		e.kind, e.name = "trace-create", pick(w.scheduler, "", e.name)
		e.user = pick(w.scheduler, "", t.user)
		// Another user may take the place of the first in every stored row. Then only an erasure finds the trace.
		if w.erases() && w.chance(0.3) {
			e.user = "somebody else"
		}
		e.public = t.public && w.chance(0.5)
		e.start = pick(w.scheduler, 0, w.drawTime())
	default:
		d.key.Kind, d.key.ID = avro.KindObservation, fmt.Sprint(t.id, "-step", w.random.IntN(2))
		e.kind = pick(w.scheduler, "span-create", "generation-create", "generation-create", "generation-update")
		e.name = pick(w.scheduler, "", e.name)
		e.start = pick(w.scheduler, 0, w.drawTime())
		// An update need not name its trace.
		if e.kind != "generation-update" || w.chance(0.5) {
			e.traceID = t.id
		}
		if e.kind != "span-create" && w.chance(0.5) {
			e.tokens = w.texts
		}
	}
	d.event = e
	return d
}

// sendRequest sends the events of one to three entities. Those of several tenants stand for requests that share an
// object.
func (w *world) sendRequest() {
	project := pick(w.scheduler, w.traces...).project
	var request []*delivery
	for range 1 + w.random.IntN(3) {
		t := pick(w.scheduler, w.traces...)
		if t.project != project && w.chance(0.7) {
			continue
		}
		d := w.drawDelivery(t)
		if !slices.ContainsFunc(request, func(other *delivery) bool { return other.key == d.key }) {
			request = append(request, d)
		}
	}
	w.submit(request)
}

// submit does what the API does with a request: it stores an object, and then produces a pointer for each entity.
// An API that fails produces only some. A client that has had no answer sends the same events again.
func (w *world) submit(request []*delivery) {
	// Whether an event counts as before or after a deletion is not defined while that is being requested.
	request = slices.DeleteFunc(request, func(d *delivery) bool { return w.deleting[d.key.ProjectID] })
	if len(request) == 0 {
		return
	}
	arrival := row.TimeOf(time.Now())
	store := raw.Store{Objects: w.objects}
	folder := pick(w.scheduler, request[0].key.ProjectID, raw.NoProject)
	if slices.ContainsFunc(request, func(d *delivery) bool { return d.key.ProjectID != folder }) {
		folder = raw.NoProject
	}
	object := store.NewObject(raw.Events, folder, time.Now())
	w.texts++
	object.Key = object.Key[:len(object.Key)-len(randomIDIn(object.Key))] + fmt.Sprint("request", w.texts)
	var pointers []*avro.Pointer
	for _, d := range request {
		d.pointer = avro.Pointer{ProjectID: d.key.ProjectID, Kind: d.key.Kind, EntityID: d.key.ID, Arrival: arrival}
		d.pointer.Events = max(len(d.spans), 1)
		d.pointer.Staged = d.key.Kind != avro.KindSpans
		payload := d.payload()
		d.pointer.Rootless = d.key.Kind == avro.KindSpans && !otlp.Trace{Payload: payload}.HasRoot()
		object.Add(&d.pointer, payload)
		pointers = append(pointers, &d.pointer)
	}
	must(store.Put(context.Background(), object, pointers))
	w.deliveries = append(w.deliveries, request...)

	fails := !w.calm && w.chance(0.1)
	lane := pick(w.scheduler, names.Pointers(), names.Pointers(), names.Overflow())
	for _, d := range request {
		d.produced = !fails || w.chance(0.5)
		w.noteLazily("client", func() string { return "sends " + d.String() })
		if d.produced {
			w.producePointer(lane, &d.pointer)
		}
	}
	if fails || w.chance(0.05) {
		w.asClient(w.upTo(3*time.Second), func() {
			var again []*delivery
			for _, d := range request {
				again = append(again, &delivery{trace: d.trace, key: d.key, spans: d.spans, event: d.event})
			}
			w.submit(again)
		})
	}
}

// producePointer sometimes goes by a partition count from before the last growth, as a producer with old metadata does.
func (w *world) producePointer(topic string, pointer *avro.Pointer) {
	key := kafka.RecordKey(pointer.ProjectID, pointer.EntityID)
	partitions := pick(w.scheduler, w.partitions, len(w.broker[topic]), len(w.broker[topic]))
	w.produce(&kgo.Record{
		Topic:     topic,
		Partition: kafka.Home(key, int32(partitions)),
		Key:       key,
		Value:     avro.Pointers.Append(nil, pointer),
	})
}

// produce has a record reach Kafka after a delay of its own, since each may come from another API process.
func (w *world) produce(record *kgo.Record) {
	w.asClient(w.latency(clientRole, true), func() {
		w.appendRecord(clientRole, w.broker.partitionFor(record), record)
	})
}

type object = map[string]any

// payload is what the API stores for the delivery.
func (d *delivery) payload() []byte {
	if d.key.Kind == avro.KindSpans {
		var spans []object
		for _, s := range d.spans {
			spans = append(spans, s.asOTLP(d.trace))
		}
		body, err := json.Marshal(object{"resourceSpans": []object{{"scopeSpans": []object{{"spans": spans}}}}})
		must(err)
		export, err := otlp.SplitJSON(body, 1<<20)
		must(err)
		return export.Traces[0].Payload
	}
	text, err := json.Marshal(d.event.asBatchEvent(d.key))
	must(err)
	parsed, err := jsonv.Parse(string(text))
	must(err)
	accepted, err := batch.Accept(parsed, batch.Rules{})
	must(err)
	return []byte("[" + accepted.JSON + "]")
}

func (s span) asOTLP(t *trace) object {
	var attributes []object
	set := func(key, value string) {
		if value != "" {
			attributes = append(attributes, object{"key": key, "value": object{"stringValue": value}})
		}
	}
	set("user.id", s.user)
	set("session.id", s.session)
	if t.public {
		set("langfuse.trace.public", "true")
	}
	if s.tokens > 0 {
		set("langfuse.observation.type", "generation")
		set("langfuse.observation.model.name", pricedModel)
		set("langfuse.observation.usage_details", fmt.Sprintf(`{"input":%d}`, s.tokens))
	}
	nanoseconds := fmt.Sprint(s.start.Std().UnixNano())
	encoded := object{
		"traceId": t.id, "spanId": s.id, "name": s.name, "attributes": attributes,
		"startTimeUnixNano": nanoseconds, "endTimeUnixNano": nanoseconds,
	}
	if s.id != rootSpan {
		encoded["parentSpanId"] = rootSpan
	}
	return encoded
}

func (e event) asBatchEvent(key entity.Key) object {
	isoTime := func(t row.Time) string { return t.Std().UTC().Format(time.RFC3339Nano) }
	body := object{"id": key.ID}
	set := func(field string, value any, isSet bool) {
		if isSet {
			body[field] = value
		}
	}
	set("name", e.name, e.name != "")
	set("traceId", e.traceID, e.traceID != "")
	switch key.Kind {
	case avro.KindTrace:
		set("userId", e.user, e.user != "")
		set("public", true, e.public)
		set("timestamp", isoTime(e.start), e.start != 0)
	case avro.KindObservation:
		set("startTime", isoTime(e.start), e.start != 0)
		set("model", pricedModel, e.tokens > 0)
		set("usageDetails", object{"input": e.tokens}, e.tokens > 0)
	default:
		body["value"] = e.tokens
	}
	return object{"id": fmt.Sprint("event", e.at), "type": e.kind, "timestamp": isoTime(e.at), "body": body}
}

// must is for steps that fail only if the simulation itself is wrong.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
