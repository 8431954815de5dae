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
	inputs := map[entity.Key][]entity.Input{}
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
		input, err := entity.Read(pointer, d.payload, func(row.Adjustments) {})
		must(p.t, err)
		key := entity.StateKey(pointer)
		inputs[key] = append(inputs[key], input)
	}
	for key, ofTrace := range inputs {
		p.write(key, ofTrace)
	}
}

func (p *pipeline) summariesOf(key entity.Key) []row.Summary {
	return slices.Collect(maps.Values(p.summaries[key]))
}

func (p *pipeline) write(key entity.Key, inputs []entity.Input) {
	logs := entity.LogsOf(key)
	trace, err := entity.Restore(key, map[entity.Key][]row.Summary{key: p.summariesOf(key), logs: p.summariesOf(logs)})
	must(p.t, err)
	needs, refusals := trace.Apply(entity.Batch{Inputs: inputs, ReadLimit: sizeLimit})
	for _, refusal := range refusals {
		must(p.t, refusal)
	}
	for needs != nil {
		var drafts []entity.Draft
		drafts, needs = trace.Fold(p.read(needs))
		for _, draft := range drafts {
			draft.Price(pricing.Default(), nil)
			write := draft.Encode()
			if write.Row != nil {
				file(p.rows, key.ID, p.decode(write.Row).SpanID, write.Row)
			}
			for _, summary := range write.Summaries {
				file(p.summaries, entity.SummaryKeyOf(&summary).Key, summary.SubKey, summary)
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

func (p *pipeline) read(needs *entity.Needs) *entity.Stored {
	var rows entity.Rows
	for _, key := range needs.Spans {
		if encoded, found := p.rows[key.TraceID][key.SpanID]; found {
			rows.Spans = append(rows.Spans, *p.decode(encoded))
		}
	}
	for _, key := range needs.Summaries {
		if summary, found := p.summaries[key.Key][key.SubKey]; found {
			rows.Summaries = append(rows.Summaries, summary)
		}
	}
	stored, err := entity.NewStored(rows)
	must(p.t, err)
	return stored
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
