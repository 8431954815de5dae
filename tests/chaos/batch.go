package main

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// object is a JSON object.
type object = map[string]any

// envelope is an event of the batch API.
type envelope struct {
	ID        string    `json:"id"`
	Type      string    `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Body      object    `json:"body"`
}

// history is the events of one trace, observation or score, in the order in which they count.
type history []envelope

// tellBatch makes a trace with observations and scores, and sends each event in any wave: updates overtake their
// creates, and a trace's fields come before or after its observations.
func (s *story) tellBatch() {
	trace := s.traceHistory()
	observations, scores := make([]history, 1+s.IntN(4)), make([]history, s.IntN(3))
	for i := range observations {
		observations[i] = s.observationHistory(i)
	}
	for i := range scores {
		scores[i] = s.scoreHistory(i)
	}
	s.expect = func() map[string][]fields {
		owner := s.traceRow(trace)
		root := fields{
			"id": "t-" + s.traceID, "type": "SPAN", "level": "DEFAULT", "start_time": owner["timestamp"],
			"name": owner["name"], "environment": owner["environment"], "input": owner["input"], "output": owner["output"],
		}
		rows := map[string][]fields{traces: {owner}, eventsFull: {s.propagated(root, nil, owner, trace.metadata())}}
		for _, h := range observations {
			row := s.observationRow(h)
			rows[observationsTable] = append(rows[observationsTable], row)
			rows[eventsFull] = append(rows[eventsFull], s.propagated(row, h.metadata(), owner, trace.metadata()))
		}
		for _, h := range scores {
			rows[scoresTable] = append(rows[scoresTable], s.scoreRow(h))
		}
		return rows
	}
}

// add appends an event. Most get metadata, with a key of its own, a key that all set, and a nested key of its own.
func (s *story) add(h history, eventType, id string, body object) history {
	kind, _, _ := strings.Cut(eventType, "-")
	if kind != "trace" {
		kind = "own"
	}
	key := kind + strconv.Itoa(len(h))
	if body["id"] = id; s.chance(70) {
		body["metadata"] = object{key: s.label("m"), kind + "Last": s.label("m"), kind + "Nested": object{key: s.label("m")}}
	}
	event := envelope{id + "/" + key, eventType, s.start.Add(time.Duration(100+len(h)) * time.Second), body}
	wave := s.IntN(waves)
	s.events[wave] = append(s.events[wave], event)
	return append(h, event)
}

func (s *story) traceHistory() history {
	var h history
	create := object{"name": s.label("trace"), "environment": s.label("env"), "input": s.text(), "tags": []string{s.label("tag")}}
	if s.chance(70) {
		create["timestamp"] = s.moment()
	} else {
		// An event that moves the trace's row to another day and changes no field of its observations.
		h = s.add(h, "trace-create", s.traceID, object{"timestamp": s.moment().Add(-24 * time.Hour)})
	}
	h = s.add(h, "trace-create", s.traceID, create)
	for range s.IntN(3) {
		body := object{"output": s.text(), "tags": []string{s.label("tag")}}
		for _, field := range []string{"name", "userId", "sessionId", "release", "version"} {
			if s.chance(60) {
				body[field] = s.label(field)
			}
		}
		h = s.add(h, "trace-create", s.traceID, body)
	}
	return h
}

func (s *story) observationID(number int) string { return fmt.Sprintf("%s-o%d", s.traceID, number) }

func (s *story) observationHistory(number int) history {
	id, kind := s.observationID(number), pick(s.Rand, "span", "tool", "generation")
	create := object{"traceId": s.traceID, "startTime": s.moment(), "name": s.label("step"), "environment": s.label("env"), "input": s.text()}
	large := s.large && number == 0
	if large {
		kind, create["input"] = "span", s.words(largeWords)
	}
	if number > 0 {
		create["parentObservationId"] = s.observationID(0)
	}
	if kind == "generation" {
		create["model"] = model
	}
	h := s.add(nil, kind+"-create", id, create)
	for range s.IntN(3) {
		eventType, update := "span-update", object{
			"output": s.text(), "level": pick(s.Rand, "DEBUG", "WARNING"), "statusMessage": s.label("status"),
			"endTime": s.start.Add(time.Duration(90_000+s.IntN(5000)) * time.Millisecond),
		}
		// An update that overtakes its create has another trace and another start until that arrives.
		if s.chance(80) {
			update["traceId"] = s.traceID
		}
		if s.chance(30) {
			update["startTime"] = s.moment()
		}
		if !large && s.chance(50) {
			eventType, update["model"], update["usageDetails"] = "generation-update", model, s.newUsage()
		}
		h = s.add(h, eventType, id, update)
	}
	return h
}

func (s *story) scoreHistory(number int) (h history) {
	name := s.label("score")
	for range 1 + s.IntN(3) {
		if s.chance(30) {
			name = s.label("score")
		}
		body := object{"traceId": s.traceID, "name": name, "value": s.IntN(1000)}
		if s.chance(50) {
			body["comment"] = s.text()
		}
		h = s.add(h, "score-create", fmt.Sprintf("%s-s%d", s.traceID, number), body)
	}
	return h
}

// last returns the value that was sent last for a field, or nil.
func (h history) last(field string) (value any) {
	for _, event := range h {
		if sent, ok := event.Body[field]; ok {
			value = sent
		}
	}
	return value
}

// row fills each column with the last value that was sent for its field.
func (h history) row(columnsAndFields ...string) fields {
	row := fields{}
	for i := 0; i < len(columnsAndFields); i += 2 {
		switch value := h.last(columnsAndFields[i+1]).(type) {
		case nil:
		case time.Time:
			row[columnsAndFields[i]] = stamp(value)
		default:
			row[columnsAndFields[i]] = fmt.Sprint(value)
		}
	}
	return row
}

// metadata merges by key, also within a nested object, which is stored as JSON.
func (h history) metadata() fields {
	merged, nested := fields{}, object{}
	for _, event := range h {
		sent, _ := event.Body["metadata"].(object)
		for key, value := range sent {
			if inner, ok := value.(object); ok {
				maps.Copy(nested, inner)
				value = jsonText(nested)
			}
			merged[key] = value.(string)
		}
	}
	return merged
}

func (s *story) traceRow(h history) fields {
	row := h.row("id", "id", "timestamp", "timestamp", "name", "name", "environment", "environment", "input", "input", "output", "output",
		"user_id", "userId", "session_id", "sessionId", "release", "release", "version", "version")
	var tags []string
	for _, event := range h {
		sent, _ := event.Body["tags"].([]string)
		tags = append(tags, sent...)
	}
	slices.Sort(tags)
	row["project_id"], row["tags"], row["metadata"] = s.projectID, list(slices.Compact(tags)), pairs(h.metadata())
	return row
}

func (s *story) observationRow(h history) fields {
	row := h.row("id", "id", "trace_id", "traceId", "parent_observation_id", "parentObservationId", "name", "name", "environment", "environment",
		"input", "input", "output", "output", "level", "level", "status_message", "statusMessage", "end_time", "endTime")
	row["project_id"], row["metadata"], row["start_time"] = s.projectID, pairs(h.metadata()), stamp(h[0].Body["startTime"].(time.Time))
	if row["level"] == "" {
		row["level"] = "DEFAULT"
	}
	for _, event := range h {
		if kind, _, _ := strings.Cut(event.Type, "-"); event.Type != "span-update" {
			row["type"] = strings.ToUpper(kind)
		}
	}
	if h.last("model") != nil {
		reported, _ := h.last("usageDetails").(*usage)
		s.price(row, reported)
	}
	return row
}

func (s *story) scoreRow(h history) fields {
	row := h.row("id", "id", "trace_id", "traceId", "name", "name", "value", "value", "comment", "comment")
	maps.Copy(row, fields{
		"project_id": s.projectID, "timestamp": stamp(h[0].Timestamp), "metadata": pairs(h.metadata()),
		"environment": "default", "source": "API", "data_type": "NUMERIC", "ingestion_api_key": s.publicKey,
	})
	return row
}

// propagated returns the row of the events tables for an observation, or for the span that stands for its trace.
func (s *story) propagated(observation, ownMetadata, trace, traceMetadata fields) fields {
	row := maps.Clone(observation)
	maps.Copy(traceMetadata, ownMetadata)
	maps.Copy(row, fields{
		"project_id": s.projectID, "trace_id": s.traceID, "span_id": row["id"], "parent_span_id": row["parent_observation_id"],
		"trace_name": trace["name"], "metadata": pairs(traceMetadata), "source": "ingestion-api-dual-write", "ingestion_api_key": s.publicKey,
	})
	for _, column := range []string{"user_id", "session_id", "release", "version", "tags"} {
		row[column] = trace[column]
	}
	if root := "t-" + s.traceID; row["id"] != root && row["parent_span_id"] == "" {
		row["parent_span_id"] = root
	}
	return row
}
