package batch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/tracefold/tracefold/internal/base/isotime"
	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/scoreconfig"
)

// maxDepth leaves room for the two arrays that a payload may put around an event.
const maxDepth = jsonv.MaxDepth - 2

// eventOverhead is what even an empty event costs once it is a row.
const eventOverhead = 500

const (
	// publicYears is how far from now a public key alone may date a score. Each month is a partition of the table, so
	// without this bound anyone could make every insert touch all partitions.
	publicYears = 5
	year        = 365 * 24 * 3600 * 1000 * row.Millisecond
)

// Rules is what Accept must know of the sender.
type Rules struct {
	// PublicOnly says that the request had a public key alone. Such a request may send only logs and scores,
	// and no score with the source EVAL.
	PublicOnly bool
	// Now, if set, bounds the times that a public key alone may give.
	Now row.Time
	// ScoreConfig finds a config of the sender's project. Nil means that there are none.
	ScoreConfig func(id string) (scoreconfig.Config, bool)
}

// Accepted is an event that can be stored.
type Accepted struct {
	Kind       Kind
	EnvelopeID string
	// EntityID is the body's id, or else the envelope's.
	EntityID string
	// TraceID is the trace that the event names, or "" if it names none. For a trace it is its own id.
	TraceID string
	// Time is the envelope's timestamp.
	Time   row.Time
	Update bool
	// JSON is the text to store for Decode. It is the event as it was sent, or the array [event, note] where the API
	// has something to add. No client can forge a note, because only objects are accepted as events.
	JSON string
	// Weight is the bytes of JSON with what any event costs, or the weight of its values and entries if that is more.
	Weight int
	// Wrapper creates the trace of an observation that was created without one. It shares the observation's id.
	Wrapper *Accepted
}

// Compare orders the successes of a reply: updates last, and otherwise by time. Use it with a stable sort.
func Compare(a, b Accepted) int {
	switch {
	case a.Update == b.Update:
		return cmp.Compare(a.Time, b.Time)
	case a.Update:
		return 1
	default:
		return -1
	}
}

var isEventType = oneOf(slices.Sorted(maps.Keys(eventTypes))...)

// Accept validates one element of a batch. Its error is an *Invalid or ErrScope.
func Accept(event jsonv.Value, rules Rules) (Accepted, error) {
	t, err := validate(event)
	if err != nil {
		return Accepted{}, err
	}
	body := event.Get("body")
	isPublicScore := t.kind == Score && body.Get("source").Str() != sourceEval
	if rules.PublicOnly && t.kind != Log && !isPublicScore {
		return Accepted{}, ErrScope
	}
	a := Accepted{Kind: t.kind, Update: t.update, EnvelopeID: event.Get("id").Str(), JSON: event.Source()}
	a.EntityID = cmp.Or(body.Get("id").Str(), a.EnvelopeID)
	a.TraceID = t.body.get(body, "traceId").Str()
	a.Time, _ = isotime.Parse(event.Get("timestamp").Str(), new(row.Adjustments)) // validate has checked the time
	farFromNow := rules.Now != 0 && max(a.Time-rules.Now, rules.Now-a.Time) > publicYears*year
	if rules.PublicOnly && t.kind == Score && farFromNow {
		complaint := fmt.Sprintf("must be within %d years of now for a public key alone", publicYears)
		return Accepted{}, refuse(codeCustom, complaint, "timestamp")
	}
	switch {
	case t.kind == Trace:
		a.TraceID = a.EntityID
	case t.kind == Observation && !t.update && a.TraceID == "":
		a.Wrapper = wrapper(a, event, t.body)
	case t.kind == Score:
		note, err := resolveScore(body, rules)
		if err != nil {
			return Accepted{}, err
		}
		if note.Present() {
			a.JSON = withNote(event, note)
		}
	}
	a.Weight = max(eventOverhead+len(a.JSON), jsonv.ValuesWeight(a.JSON), entriesWeight(body))
	return a, nil
}

// entriesWeight weighs the keys and tags of a body that are merged one by one.
func entriesWeight(body jsonv.Value) (weight int) {
	for m := range body.EachMember {
		switch m.Key {
		case "metadata", "modelParameters", "usage", "usageDetails", "costDetails":
			weight += m.Value.EntriesWeight(0)
		case "tags":
			weight += m.Value.Len() * jsonv.EntryWeight(0)
		}
	}
	return weight
}

// validate checks the rules that do not depend on the sender.
func validate(event jsonv.Value) (eventType, error) {
	if problem := isObject(event); problem != nil {
		return eventType{}, problem.refusal()
	}
	if event.NestsDeeper(maxDepth) {
		return eventType{}, refuse(codeBig, fmt.Sprintf("must not be nested more than %d levels deep", maxDepth))
	}
	issues := envelopeSchema.validate(nil, event, nil)
	name := event.Get("type")
	body := event.Get("body")
	t, known := eventTypes[name.Str()]
	switch {
	case known && body.Kind() == jsonv.Object:
		issues = t.body.validate(issues, body, []string{"body"})
	case !known && name.Kind() == jsonv.String:
		issues = append(issues, isEventType(name).at("type"))
	}
	switch {
	case issues != nil:
		return eventType{}, &Invalid{issues}
	case t.body == generationSchema && body.Get("promptName").Truthy() != body.Get("promptVersion").Truthy():
		return eventType{}, refuse(codeCustom, "and body.promptVersion must be sent together", "body", "promptName")
	case t.kind == Score:
		return t, validateScore(body)
	}
	return t, nil
}

func withNote(event, note jsonv.Value) string { return "[" + event.Source() + "," + note.JSON() + "]" }

func member(key string, value jsonv.Value) jsonv.Member { return jsonv.Member{Key: key, Value: value} }

// wrapper returns the event that creates a trace around an observation, with its id, start and environment.
func wrapper(observation Accepted, event jsonv.Value, bodySchema *schema) *Accepted {
	body := event.Get("body")
	create := jsonv.NewObject(
		member("id", event.Get("id")),
		member("type", jsonv.NewString("trace-create")),
		member("timestamp", event.Get("timestamp")),
		member("body", jsonv.NewObject(
			member("id", jsonv.NewString(observation.EntityID)),
			member("timestamp", body.Get("startTime")),
			member("environment", bodySchema.get(body, "environment")),
		)),
	)
	trace := observation
	trace.Kind = Trace
	trace.TraceID = observation.EntityID
	trace.JSON = withNote(create, jsonv.NewObject(member("wrapper", jsonv.NewBool(true))))
	trace.Weight = eventOverhead + len(trace.JSON)
	return &trace
}
