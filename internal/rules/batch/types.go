// Package batch reads the events of the batch API.
//
// Accept runs before the client is answered, and refuses whatever could not be stored. Decode runs later on the
// text that Accept returned, and checks nothing again, so a stored event outlives a change of the rules.
package batch

import "github.com/tracefold/tracefold/internal/base/jsonv"

// Kind is the kind of entity that an event is about.
type Kind uint8

// The kinds. A Log is an SDK's report about itself, and is not stored.
const (
	Trace Kind = iota + 1
	Observation
	Score
	Log
)

// String names the kind in lower case.
func (k Kind) String() string {
	return [...]string{"unknown", "trace", "observation", "score", "log"}[k]
}

// eventType is what follows from the `type` of an envelope.
type eventType struct {
	kind   Kind
	update bool
	body   *schema
	// observation is the type that the event gives its observation. It is empty where the body names one, and for
	// span-update, with which SDKs end observations of every type.
	observation string
}

var eventTypes = map[string]eventType{
	"trace-create":       {kind: Trace, body: traceSchema},
	"event-create":       {kind: Observation, body: eventSchema, observation: "EVENT"},
	"span-create":        {kind: Observation, body: spanSchema, observation: "SPAN"},
	"span-update":        {kind: Observation, body: spanSchema, update: true},
	"generation-create":  {kind: Observation, body: generationSchema, observation: "GENERATION"},
	"generation-update":  {kind: Observation, body: generationSchema, observation: "GENERATION", update: true},
	"agent-create":       {kind: Observation, body: generationSchema, observation: "AGENT"},
	"tool-create":        {kind: Observation, body: generationSchema, observation: "TOOL"},
	"chain-create":       {kind: Observation, body: generationSchema, observation: "CHAIN"},
	"retriever-create":   {kind: Observation, body: generationSchema, observation: "RETRIEVER"},
	"evaluator-create":   {kind: Observation, body: generationSchema, observation: "EVALUATOR"},
	"embedding-create":   {kind: Observation, body: generationSchema, observation: "EMBEDDING"},
	"guardrail-create":   {kind: Observation, body: generationSchema, observation: "GUARDRAIL"},
	"observation-create": {kind: Observation, body: legacySchema},
	"observation-update": {kind: Observation, body: legacySchema, update: true},
	"score-create":       {kind: Score, body: scoreSchema},
	"sdk-log":            {kind: Log, body: logSchema},
}

const unknown = "unknown"

// EnvelopeID returns the id by which a reply names an element of a batch, valid or not.
func EnvelopeID(event jsonv.Value) string {
	if id := event.Get("id"); id.Kind() == jsonv.String {
		return id.Str()
	}
	return unknown
}

// Type returns the type of an element of a batch, or "unknown" if the API has no such type. It is safe to log.
func Type(event jsonv.Value) string {
	name := event.Get("type").Str()
	if _, known := eventTypes[name]; known {
		return name
	}
	return unknown
}

// AllowedInEventsOnly reports whether the write mode events_only lets an element of a batch go on to Accept.
func AllowedInEventsOnly(event jsonv.Value) bool {
	kind := eventTypes[event.Get("type").Str()].kind
	return kind == Score || kind == Log
}
