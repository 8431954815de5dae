package merge

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/batch"
	"github.com/tracefold/tracefold/internal/rules/tools"
)

// The reference fold sorts all events and applies one after another, with no stamps.

type request struct {
	events []batch.Event
	from   Origin
}

type step struct {
	batch.Event
	from     Origin
	position int
}

func inOrder(requests []request) (steps []step) {
	for _, r := range requests {
		for i, e := range r.events {
			steps = append(steps, step{e, r.from, i})
		}
	}
	provisional := func(s step) bool { return s.Wrapper || s.from.PublicOnly }
	if slices.ContainsFunc(steps, func(s step) bool { return !provisional(s) }) {
		steps = slices.DeleteFunc(steps, provisional)
	}
	slices.SortFunc(steps, func(a, b step) int {
		return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(bit(a.Update),
			bit(b.Update)), cmp.Compare(a.from.Arrival, b.from.Arrival),
			cmp.Compare(a.position, b.position), cmp.Compare(stampOf(&a.Event, 0, &a.from).Hash,
				stampOf(&b.Event, 0, &b.from).Hash))
	})
	return steps
}

// tree is a merged object, or else a value.
type tree struct {
	key   string
	value jsonv.Value
	inner []*tree
}

func (t *tree) merge(v jsonv.Value) {
	if t.value = v; v.Kind() != jsonv.Object {
		t.inner = nil
	}
	for _, m := range v.Members() {
		child := &tree{key: m.Key}
		if at := slices.IndexFunc(t.inner, func(old *tree) bool { return old.key == m.Key }); at >= 0 {
			child = t.inner[at]
			t.inner = slices.Delete(t.inner, at, at+1)
		}
		child.merge(parse(m.Value.JSON()))
		t.inner = append(t.inner, child)
	}
}

func (t *tree) json() string {
	if t.value.Kind() != jsonv.Object {
		return t.value.JSON()
	}
	var members []string
	for _, child := range t.inner {
		members = append(members, jsonv.NewString(child.key).JSON()+":"+child.json())
	}
	return "{" + strings.Join(members, ",") + "}"
}

func shared(steps []step) (environment string, metadata row.Map[string], stamps row.Stamps) {
	var top tree
	stamps.CreatedAt = steps[0].from.Arrival
	for _, s := range steps {
		environment, stamps.CreatedAt = cmp.Or(environment, s.Environment), min(stamps.CreatedAt, s.from.Arrival)
		if s.Metadata.Present() {
			top.merge(s.Metadata)
		}
	}
	for _, child := range top.inner {
		if metadata.Set(child.key, child.json()); child.value.Kind() == jsonv.String {
			metadata.Set(child.key, child.value.Str())
		}
	}
	return cmp.Or(environment, "default"), metadata, stamps
}

func keep(column **string, v jsonv.Value) {
	if v.IsSet() {
		*column = new(v.Text())
	}
}

func keepOrClear(column **string, v jsonv.Value) {
	if keep(column, v); v.Kind() == jsonv.Null {
		*column = nil
	}
}

func referenceTrace(steps []step) *row.Trace {
	r := &row.Trace{ProjectID: "p", ID: "x"}
	r.Environment, r.Metadata, r.Stamps = shared(steps)
	var name *string
	var timestamp *row.Time
	for _, s := range steps {
		e := s.Trace
		timestamp = cmp.Or(timestamp, e.Timestamp)
		keepOrClear(&name, e.Name)
		keepOrClear(&r.UserID, e.UserID)
		keepOrClear(&r.SessionID, e.SessionID)
		keepOrClear(&r.Release, e.Release)
		keepOrClear(&r.Version, e.Version)
		keep(&r.Input, e.Input)
		keep(&r.Output, e.Output)
		if e.Public.IsSet() {
			r.Public = e.Public.Truthy()
		}
		for _, tag := range e.Tags {
			r.Tags = append(r.Tags, tag.Str())
		}
	}
	slices.SortFunc(r.Tags,
		func(a, b string) int { return slices.Compare(utf16.Encode([]rune(a)), utf16.Encode([]rune(b))) })
	r.Name, r.Timestamp, r.Tags = *orZero(name), *cmp.Or(timestamp, &steps[0].Time), slices.Compact(r.Tags)
	return r
}

func referenceObservation(steps []step) *row.Observation {
	r := &row.Observation{ProjectID: "p", ID: "x", Type: "SPAN"}
	r.Environment, r.Metadata, r.Stamps = shared(steps)
	var name, level *string
	var start *row.Time
	var input jsonv.Value
	for _, s := range steps {
		e := s.Observation
		r.TraceID, start, r.Type = cmp.Or(r.TraceID, e.TraceID), cmp.Or(start, e.StartTime), cmp.Or(e.Type, r.Type)
		r.EndTime, r.CompletionStartTime = cmp.Or(e.EndTime, r.EndTime), cmp.Or(e.CompletionStartTime,
			r.CompletionStartTime)
		keepOrClear(&name, e.Name)
		keepOrClear(&level, e.Level)
		keepOrClear(&r.ProvidedModelName, e.Model)
		keep(&r.ParentObservationID, e.ParentID)
		keep(&r.StatusMessage, e.StatusMessage)
		keep(&r.Version, e.Version)
		keep(&r.Output, e.Output)
		keep(&r.ModelParameters, e.ModelParameters)
		if e.Input.IsSet() {
			input = e.Input
		}
		if len(e.Usage) > 0 {
			r.ProvidedUsageDetails = e.Usage
		}
		if len(e.Costs) > 0 {
			r.ProvidedCostDetails = e.Costs
		}
		if e.PromptName != "" {
			r.PromptName, r.PromptVersion = &e.PromptName, e.PromptVersion
		}
	}
	r.TraceID, r.StartTime = cmp.Or(r.TraceID, "x"), *cmp.Or(start, &steps[0].Time)
	r.Name, r.Level = *orZero(name), cmp.Or(*orZero(level), "DEFAULT")
	if r.EndTime != nil && *r.EndTime < r.StartTime {
		r.EndTime = &r.StartTime
	}
	// The generator puts definitions only under the key "tools".
	definitions, _ := r.Metadata.Get("tools")
	input, _, moved := tools.MoveDefinitions(input,
		jsonv.NewObject(jsonv.Member{Key: "tools", Value: parse(definitions)}))
	if keep(&r.Input, input); moved {
		r.Metadata = slices.DeleteFunc(r.Metadata, func(e row.Entry[string]) bool { return e.Key == "tools" })
	}
	r.Tools = tools.Extract(*orZero(r.Input), *orZero(r.Output))
	return r
}

func referenceScore(steps []step) *row.Score {
	r := &row.Score{ProjectID: "p", ID: "x", Timestamp: steps[0].Time}
	r.Environment, r.Metadata, r.Stamps = shared(steps)
	for _, s := range steps {
		e := s.Score
		r.Name, r.Value, r.DataType, r.Source, r.LongStringValue = e.Name, e.Value, e.DataType, e.Source,
			e.LongStringValue.Str()
		if r.Attribution = s.from.Attribution; r.TraceID == nil {
			keep(&r.TraceID, e.TraceID)
		}
		keepOrClear(&r.StringValue, e.StringValue)
		keepOrClear(&r.ObservationID, e.ObservationID)
		keepOrClear(&r.SessionID, e.SessionID)
		keepOrClear(&r.DatasetRunID, e.DatasetRunID)
		keepOrClear(&r.Comment, e.Comment)
		keepOrClear(&r.ConfigID, e.ConfigID)
		keepOrClear(&r.QueueID, e.QueueID)
		keepOrClear(&r.ExecutionTraceID, e.ExecutionTraceID)
	}
	return r
}
