package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// These give the field of the batch API from which a column takes its last value.
var (
	traceColumns = map[string]string{
		"id": "id", "timestamp": "timestamp", "name": "name", "environment": "environment", "public": "public",
		"input": "input", "output": "output", "release": "release", "version": "version",
		"user_id": "userId", "session_id": "sessionId",
	}
	observationColumns = map[string]string{
		"id": "id", "name": "name", "environment": "environment", "input": "input", "output": "output",
		"trace_id": "traceId", "parent_observation_id": "parentObservationId",
		"level": "level", "status_message": "statusMessage", "end_time": "endTime",
	}
	scoreColumns = map[string]string{
		"id": "id", "trace_id": "traceId", "name": "name", "value": "value", "comment": "comment",
	}
)

func (s *story) batchRows(traceEvents history, observations []history) map[string][]expectedRow {
	rows := map[string][]expectedRow{}
	add := func(table string, row fields) { rows[table] = append(rows[table], expectedRow{fields: row}) }
	trace := s.traceRow(traceEvents)
	root := fields{
		"id":          "t-" + s.traceID,
		"type":        "SPAN",
		"level":       "DEFAULT",
		"start_time":  trace["timestamp"],
		"name":        trace["name"],
		"environment": trace["environment"],
		"input":       trace["input"],
		"output":      trace["output"],
	}
	add(traces, trace)
	add(eventsFull, s.propagated(root, trace, traceEvents.metadata()))
	for _, events := range observations {
		row := s.observationRow(events)
		add(observationsTable, row)
		add(eventsFull, s.propagated(row, trace, mergeMaps(traceEvents.metadata(), events.metadata())))
	}
	for _, score := range s.scores {
		if !score.refused {
			add(scoresTable, s.scoreRow(score.events))
		}
	}
	return rows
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
func (h history) row(columns map[string]string) fields {
	row := fields{"metadata": pairs(h.metadata())}
	for column, field := range columns {
		switch value := h.last(field).(type) {
		case nil:
		case time.Time:
			row[column] = stamp(value)
		default:
			row[column] = storedText(fmt.Sprint(value))
		}
	}
	return row
}

// metadata merges by key, also within a nested object, which is stored as JSON.
func (h history) metadata() fields {
	merged := fields{}
	nested := object{}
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

func (s *story) traceRow(events history) fields {
	var tags []string
	for _, event := range events {
		sent, _ := event.Body["tags"].([]string)
		tags = append(tags, sent...)
	}
	slices.Sort(tags)
	row := events.row(traceColumns)
	row["project_id"] = s.tenant.ID
	row["tags"] = list(slices.Compact(tags))
	return row
}

func (s *story) observationRow(events history) fields {
	row := events.row(observationColumns)
	row["project_id"] = s.tenant.ID
	row["start_time"] = stamp(events[0].Body["startTime"].(time.Time))
	if row["level"] == "" {
		row["level"] = "DEFAULT"
	}
	for _, event := range events {
		// A span-update serves for every type, and so changes none.
		if event.Type != "span-update" {
			kind, _, _ := strings.Cut(event.Type, "-")
			row["type"] = strings.ToUpper(kind)
		}
	}
	if events.last("model") != nil {
		reported, _ := events.last("usageDetails").(*usage)
		s.tenant.price(row, reported)
	}
	return row
}

func (s *story) scoreRow(events history) fields {
	return mergeMaps(events.row(scoreColumns), fields{
		"project_id":        s.tenant.ID,
		"timestamp":         stamp(events[0].Timestamp),
		"environment":       "default",
		"source":            "API",
		"data_type":         "NUMERIC",
		"ingestion_api_key": s.tenant.PublicKey,
	})
}

// propagated returns the row of the events tables for an observation, or for the span that stands for its trace.
func (s *story) propagated(observation, trace, metadata fields) fields {
	row := mergeMaps(observation, fields{
		"project_id":        s.tenant.ID,
		"trace_id":          s.traceID,
		"span_id":           observation["id"],
		"parent_span_id":    observation["parent_observation_id"],
		"trace_name":        trace["name"],
		"metadata":          pairs(metadata),
		"source":            "ingestion-api-dual-write",
		"ingestion_api_key": s.tenant.PublicKey,
	})
	for _, column := range []string{"user_id", "session_id", "release", "version", "tags", "public"} {
		row[column] = trace[column]
	}
	rootID := "t-" + s.traceID
	if row["id"] != rootID && row["parent_span_id"] == "" {
		row["parent_span_id"] = rootID
	}
	return row
}
