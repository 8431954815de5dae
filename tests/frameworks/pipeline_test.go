package frameworks

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/entity"
	"github.com/tracefold/tracefold/internal/rules/otlp"
	"github.com/tracefold/tracefold/internal/rules/pricing"
	"github.com/tracefold/tracefold/internal/rules/spanlogs"
	"github.com/tracefold/tracefold/internal/rules/spanmap"
)

const (
	project = "project"
	// sizeLimit is more than any request or field of a recording.
	sizeLimit = 1 << 20
)

// delivery is what the API hands to a processor for one trace of one request.
type delivery struct {
	// kind is that of the pointer: spans or logs.
	kind    string
	traceID string
	payload []byte
}

// deliveries returns a delivery for each span, in the order of their export, and then one for each trace's log events.
func deliveries(t *testing.T, recording Recording) []delivery {
	var all []delivery
	for _, request := range singleRequests(t, recording.Traces, "resourceSpans", "scopeSpans", "spans") {
		export, err := otlp.SplitJSON(request, sizeLimit)
		must(t, err)
		if export.Rejected > 0 {
			t.Fatal(export.Reason)
		}
		all = append(all, delivery{avro.KindSpans, export.Traces[0].ID, export.Traces[0].Payload})
	}
	if recording.Logs == nil {
		return all
	}
	export, err := otlp.SplitLogs(recording.Logs, true, sizeLimit, spanmap.IsContentEvent)
	must(t, err)
	export.IdentifyLogs()
	for _, trace := range export.Traces {
		all = append(all, delivery{avro.KindLogs, trace.ID, trace.Payload})
	}
	return all
}

// singleRequests follows a path of lists into a request, and returns a request for each item at its end.
func singleRequests(t *testing.T, request []byte, path ...string) [][]byte {
	if len(path) == 0 {
		return [][]byte{request}
	}
	var fields map[string]json.RawMessage
	must(t, json.Unmarshal(request, &fields))
	var items []json.RawMessage
	must(t, json.Unmarshal(fields[path[0]], &items))
	var requests [][]byte
	for _, item := range items {
		for _, single := range singleRequests(t, item, path[1:]...) {
			fields[path[0]] = slices.Concat([]byte("["), single, []byte("]"))
			encoded, err := json.Marshal(fields)
			must(t, err)
			requests = append(requests, encoded)
		}
	}
	return requests
}

// pipeline stands in for a processor and ClickHouse. It caches nothing, so each batch starts from what is stored.
type pipeline struct {
	t      *testing.T
	sender row.Attribution
	clock  row.Time
	// summaries are filed by their key and their part.
	summaries map[entity.Key]map[string]row.Summary
	// rows are encoded, and filed by trace id and span id.
	rows map[string]map[string][]byte
}

func newPipeline(t *testing.T, recording Recording) *pipeline {
	return &pipeline{
		t: t,
		sender: row.Attribution{
			SDKName:    recording.Headers["X-Langfuse-Sdk-Name"],
			SDKVersion: recording.Headers["X-Langfuse-Sdk-Version"],
		},
		summaries: map[entity.Key]map[string]row.Summary{},
		rows:      map[string]map[string][]byte{},
	}
}

func (p *pipeline) process(batch []delivery) {
	traces := map[string]entity.Entity{}
	for _, d := range batch {
		p.clock += row.Millisecond
		pointer := &avro.Pointer{
			ProjectID:   project,
			Kind:        d.kind,
			EntityID:    d.traceID,
			Object:      "object",
			Arrival:     p.clock,
			Attribution: p.sender,
		}
		if traces[d.traceID] == nil {
			key := entity.KeyOf(pointer)
			trace, err := entity.Restore(key, p.summariesOf(key), p.summariesOf(entity.LogsOf(key)))
			must(p.t, err)
			traces[d.traceID] = trace
		}
		input, err := entity.Read(pointer, d.payload, func(row.Adjustments) {})
		must(p.t, err)
		must(p.t, traces[d.traceID].Apply(input))
	}
	for id, trace := range traces {
		p.write(id, trace)
	}
}

func (p *pipeline) summariesOf(key entity.Key) []row.Summary {
	return slices.Collect(maps.Values(p.summaries[key]))
}

func (p *pipeline) write(traceID string, trace entity.Entity) {
	finisher := &entity.Finisher{
		Prices:     pricing.Default(),
		FieldLimit: sizeLimit,
		Inflate:    func(text string) string { return text },
	}
	for done := false; !done; done = trace.Done() {
		wants := trace.Wanted(sizeLimit)
		for _, output := range trace.Outputs(p.findRows(wants.Rows), p.findLogs(wants.Logs)) {
			write, _ := output.Finish(finisher)
			output.Sent(write.Row)
			if write.Row != nil {
				file(p.rows, traceID, p.decode(write.Row).SpanID, write.Row)
			}
			for _, summary := range write.Summaries {
				key := entity.Key{ProjectID: summary.ProjectID, Kind: summary.Kind, ID: summary.ID}
				file(p.summaries, key, summary.SubKey, summary)
			}
		}
	}
}

func file[K comparable, V any](table map[K]map[string]V, key K, part string, value V) {
	if table[key] == nil {
		table[key] = map[string]V{}
	}
	table[key][part] = value
}

func (p *pipeline) findRows(places []entity.Place) []any {
	var rows []any
	for _, place := range places {
		encoded, found := p.rows[place.ID][place.Label]
		if found {
			rows = append(rows, p.decode(encoded))
		}
	}
	return rows
}

func (p *pipeline) findLogs(places []entity.LogPlace) entity.StoredLogs {
	logs := entity.StoredLogs{}
	for _, place := range places {
		summary, found := p.summaries[place.Key][place.Part]
		if found {
			var list spanlogs.RecordList
			must(p.t, spanlogs.RecordLists.Decode(summary.Data, &list))
			logs[place] = list.Records
		}
	}
	return logs
}

func (p *pipeline) decode(encoded []byte) *row.Event {
	event := new(row.Event)
	must(p.t, avro.Events.Decode(encoded, event))
	return event
}

// rowsOf returns the rows of a scenario, by span id.
func (p *pipeline) rowsOf(scenario Scenario) map[string]*row.Event {
	rows := map[string]*row.Event{}
	for spanID, encoded := range p.rows[scenario.TraceID] {
		rows[spanID] = p.decode(encoded)
	}
	return rows
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
