package main

import (
	"fmt"
	"strconv"
	"time"
)

const (
	// A score's value is below maxScoreValue unless it was edited. ClickHouse is told to refuse refusedValue.
	maxScoreValue = 1000
	refusedValue  = -1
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

type score struct {
	id     string
	events history
	// refused says that it becomes a dead letter, and no row.
	refused bool
}

// makeBatchEvents makes a trace with observations and scores, and sends each event in any wave: updates overtake their
// creates, and a trace's fields come before or after its observations.
func (s *story) makeBatchEvents() {
	trace := s.traceHistory()
	observations := make([]history, 1+s.random.IntN(4))
	for i := range observations {
		observations[i] = s.observationHistory(i)
	}
	s.hasMedium = hasOverflow(s.index)
	for range s.random.IntN(3) {
		s.addScore(false)
	}
	if hasRefusedScore(s.index) {
		s.addScore(true)
	}
	s.rows = func() map[string][]expectedRow { return s.batchRows(trace, observations) }
}

// add appends an event. Most get metadata, with a key of its own, a key that all set, and a nested key of its own.
func (s *story) add(events history, eventType, id string, body object) history {
	owner := "own"
	if eventType == "trace-create" {
		owner = "trace"
	}
	key := owner + strconv.Itoa(len(events))
	body["id"] = id
	if s.chance(70) {
		body["metadata"] = object{
			key:              s.label("m"),
			owner + "Last":   s.label("m"),
			owner + "Nested": object{key: s.label("m")},
		}
	}
	event := envelope{
		ID:        id + "/" + key,
		Type:      eventType,
		Timestamp: s.start.Add(time.Duration(100+len(events)) * time.Second),
		Body:      body,
	}
	wave := s.random.IntN(waves)
	s.events[wave] = append(s.events[wave], event)
	return append(events, event)
}

func (s *story) traceHistory() history {
	var events history
	create := object{
		"name":        s.label("trace"),
		"environment": s.label("env"),
		"input":       s.text(),
		"tags":        []string{s.label("tag")},
	}
	if s.public {
		create["public"] = true
	}
	if s.chance(70) {
		create["timestamp"] = s.moment()
	} else {
		// This event moves the trace's row to another day, and changes no field of its observations.
		events = s.add(events, "trace-create", s.traceID, object{"timestamp": s.moment().Add(-24 * time.Hour)})
	}
	events = s.add(events, "trace-create", s.traceID, create)
	for range s.random.IntN(3) {
		body := object{"output": s.text(), "tags": []string{s.label("tag")}}
		for _, field := range []string{"name", "userId", "sessionId", "release", "version"} {
			if s.chance(60) {
				body[field] = s.label(field)
			}
		}
		events = s.add(events, "trace-create", s.traceID, body)
	}
	return events
}

func (s *story) observationID(number int) string { return fmt.Sprintf("%s-o%d", s.traceID, number) }

func (s *story) observationHistory(number int) history {
	id := s.observationID(number)
	kind := pick(s.random, "span", "tool", "generation")
	create := object{
		"traceId":     s.traceID,
		"startTime":   s.moment(),
		"name":        s.label("step"),
		"environment": s.label("env"),
		"input":       s.text(),
	}
	var largeInput string
	if number == 0 {
		largeInput = s.largeInput()
	} else {
		create["parentObservationId"] = s.observationID(0)
	}
	if largeInput != "" {
		kind = "span"
		create["input"] = largeInput
	}
	if kind == "generation" {
		create["model"] = model
	}
	events := s.add(nil, kind+"-create", id, create)
	for range s.random.IntN(3) {
		eventType := "span-update"
		update := s.newUpdate()
		if largeInput == "" && s.chance(50) {
			eventType = "generation-update"
			update["model"] = model
			update["usageDetails"] = s.newUsage()
		}
		events = s.add(events, eventType, id, update)
	}
	return events
}

func (s *story) newUpdate() object {
	update := object{
		"output":        s.text(),
		"level":         pick(s.random, "DEBUG", "WARNING"),
		"statusMessage": s.label("status"),
		"endTime":       s.start.Add(time.Duration(90_000+s.random.IntN(5000)) * time.Millisecond),
	}
	// An update that overtakes its create has another trace and another start until that arrives.
	if s.chance(80) {
		update["traceId"] = s.traceID
	}
	if s.chance(30) {
		update["startTime"] = s.moment()
	}
	return update
}

// addScore gives the score a secret of its own, because it can be deleted by itself.
func (s *story) addScore(refused bool) {
	number := len(s.scores)
	ofTrace := s.secret
	s.secret = scoreSecret(s.number, number).text(s.script.seed)
	defer func() { s.secret = ofTrace }()

	made := score{id: fmt.Sprintf("%s-s%d", s.traceID, number), refused: refused}
	name := s.label("score")
	for range 1 + s.random.IntN(3) {
		if s.chance(30) {
			name = s.label("score")
		}
		body := object{"traceId": s.traceID, "name": name, "value": s.random.IntN(maxScoreValue)}
		if refused {
			body["value"] = refusedValue
		}
		if s.chance(50) {
			body["comment"] = s.text()
		}
		made.events = s.add(made.events, "score-create", made.id, body)
	}
	s.scores = append(s.scores, made)
}
