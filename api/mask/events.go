package mask

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/rules/batch"
	"github.com/tracefold/tracefold/internal/rules/otlp"
)

// Events masks events of the batch API by showing each as a span. The result is parallel to accepted, and Absent
// where the callback took the span out. Each event has only the keys that are known, and must be validated again.
// After an error nothing may be stored.
func (m *Masker) Events(ctx context.Context, request *Request, accepted []batch.Accepted) ([]jsonv.Value, error) {
	events := make([]jsonv.Value, len(accepted))
	var export *otlp.Export
	err := request.Compute(func() (err error) {
		spans := make([]jsonv.Value, len(accepted))
		for i := range accepted {
			events[i], err = parseEvent(accepted[i].JSON)
			if err != nil {
				return err
			}
			spans[i] = asSpan(i, accepted[i], events[i])
		}
		export, err = otlp.SplitValues(jsonv.NewArray(resourceSpans(spans)), 0, request.MaxBytes)
		return err
	})
	if err != nil {
		return nil, err
	}
	export, err = m.mask(ctx, request, export, eventIdentityKeys)
	if err != nil {
		return nil, err
	}
	masked := make([]jsonv.Value, len(accepted))
	return masked, request.Compute(func() error {
		for _, trace := range export.Traces {
			spans, err := otlp.Decode(trace.Payload)
			if err != nil {
				return err
			}
			for _, span := range spans {
				i, err := strconv.ParseUint(span.SpanID[1:], 16, 31)
				if err != nil {
					return err
				}
				if accepted[i].Kind == batch.Score {
					m.hideScoreFields(&span)
				}
				masked[i] = restore(accepted[i].Kind, events[i], &span)
			}
		}
		return nil
	})
}

// hideScoreFields applies names such as "comment". A score's fields borrow the attributes of an observation's input
// and output, so such a name cannot stand for the attribute as the names of other fields do.
func (m *Masker) hideScoreFields(span *otlp.Span) {
	for _, f := range fields[batch.Score] {
		if m.rules == nil || f.attribute == spanName || !m.rules.hides(f.key) || m.rules.hides(f.attribute) {
			continue
		}
		if span.Attributes.Get(f.attribute).IsSet() {
			span.Attributes = span.Attributes.With(f.attribute, jsonv.NewString(marker))
			m.redactions.Inc()
		}
	}
}

// parseEvent returns the event in a batch.Accepted's JSON, without any note.
func parseEvent(text string) (jsonv.Value, error) {
	event, err := jsonv.Parse(text)
	if event.Kind() == jsonv.Array {
		return event.Items()[0], nil
	}
	return event, err
}

// resourceSpans puts spans in the scope of Langfuse's SDKs, since a callback may look at no other.
func resourceSpans(spans []jsonv.Value) jsonv.Value {
	service := attribute("service.name", jsonv.NewString("tracefold-batch-api"))
	return jsonv.NewObject(
		member("resource", jsonv.NewObject(member("attributes", jsonv.NewArray(service)))),
		member("scopeSpans", jsonv.NewArray(jsonv.NewObject(
			member("scope", jsonv.NewObject(member("name", jsonv.NewString("langfuse-sdk")))),
			member("spans", jsonv.NewArray(spans...)),
		))),
	)
}

func member(key string, value jsonv.Value) jsonv.Member { return jsonv.Member{Key: key, Value: value} }

// asSpan shows an event as a span, whose id is a letter and the event's index.
func asSpan(index int, a batch.Accepted, event jsonv.Value) jsonv.Value {
	body := event.Get("body")
	name := jsonv.NewString(a.Kind.String())
	kind, _, _ := strings.Cut(batch.Type(event), "-")
	switch {
	case kind == "observation":
		kind = strings.ToLower(body.Get("type").Str())
	case a.Kind != batch.Observation:
		kind = "span"
	}
	attributes := []jsonv.Value{
		attribute("tracefold.event.type", event.Get("type")),
		attribute("langfuse.observation.type", jsonv.NewString(kind)),
	}
	for _, f := range fields[a.Kind] {
		switch v := body.Get(f.key); {
		case !f.shows(v):
		case f.attribute == spanName:
			name = v
		case f.spreads(v):
			for _, m := range v.Members() {
				attributes = append(attributes, attribute(f.attribute+"."+m.Key, m.Value))
			}
		case f.key == "tags":
			tags := make([]jsonv.Value, len(v.Items()))
			for i, tag := range v.Items() {
				tags[i] = stringValue(tag)
			}
			array := jsonv.NewObject(member("values", jsonv.NewArray(tags...)))
			attributes = append(attributes, pair(f.attribute, jsonv.NewObject(member("arrayValue", array))))
		default:
			attributes = append(attributes, attribute(f.attribute, v))
		}
	}
	trace := sha256.Sum256([]byte(a.TraceID))
	nanos := jsonv.NewString(strconv.FormatInt(max(int64(a.Time), 0), 10) + "000")
	return jsonv.NewObject(
		member("traceId", jsonv.NewString(hex.EncodeToString(trace[:16]))),
		member("spanId", jsonv.NewString(fmt.Sprintf("e%015x", index))),
		member("name", name),
		member("kind", jsonv.NewInt(1)),
		member("startTimeUnixNano", nanos),
		member("endTimeUnixNano", nanos),
		member("attributes", jsonv.NewArray(attributes...)),
		member("status", jsonv.NewObject()),
	)
}

func pair(key string, value jsonv.Value) jsonv.Value {
	return jsonv.NewObject(member("key", jsonv.NewString(key)), member("value", value))
}

func attribute(key string, v jsonv.Value) jsonv.Value { return pair(key, stringValue(v)) }

// stringValue shows any value as text, which no callback rounds on its way through.
func stringValue(v jsonv.Value) jsonv.Value {
	return jsonv.NewObject(member("stringValue", jsonv.NewString(v.Text())))
}

// restore builds the event anew from its masked span. It is printed from its values, so no key that the client
// repeated brings back a value that was never shown.
func restore(kind batch.Kind, event jsonv.Value, span *otlp.Span) jsonv.Value {
	sent := event.Get("body")
	var members []jsonv.Member
	for _, f := range fields[kind] {
		v := sent.Get(f.key)
		switch {
		case f.passes(v):
		case !f.shows(v) || (f.attribute == spanName && span.Name == "" && v.Str() != ""):
			continue
		case f.attribute == spanName:
			v = jsonv.NewString(span.Name)
		case f.spreads(v):
			v = gather(v, f.attribute+".", span.Attributes)
		default:
			v = retype(v, span.Attributes.Get(f.attribute))
			if f.key == "tags" && v.Kind() == jsonv.String {
				v = jsonv.NewArray(v)
			}
		}
		members = append(members, member(f.key, v))
	}
	body := jsonv.NewObject(members...)
	// A prompt's version is not valid without its name.
	if sent.Get("promptName").Truthy() && !body.Get("promptName").Truthy() {
		body = body.With("promptVersion", jsonv.Value{})
	}
	return jsonv.NewObject(
		member("id", event.Get("id")),
		member("type", event.Get("type")),
		member("timestamp", event.Get("timestamp")),
		member("body", body),
	)
}

// gather returns the object that the attributes under prefix make up, with the types of the object that was sent.
func gather(sent jsonv.Value, prefix string, attributes jsonv.Value) jsonv.Value {
	missing := make(map[string]jsonv.Value, len(sent.Members()))
	for _, m := range sent.Members() {
		missing[m.Key] = m.Value
	}
	var members []jsonv.Member
	var renamed []int
	for _, m := range attributes.Members() {
		if key, under := strings.CutPrefix(m.Key, prefix); under {
			before, known := missing[key]
			delete(missing, key)
			if !known {
				renamed = append(renamed, len(members))
			}
			members = append(members, member(key, retype(before, m.Value)))
		}
	}
	// A value whose key was masked is known by its text.
	byText := map[string]jsonv.Value{}
	for _, m := range sent.Members() {
		if renamed != nil && missing[m.Key].Present() {
			byText[m.Value.Text()] = m.Value
		}
	}
	for _, at := range renamed {
		members[at].Value = retype(byText[members[at].Value.Str()], members[at].Value)
	}
	return jsonv.NewObject(members...)
}

// retype gives a masked value the type that was sent, as far as it still can have it. An empty value is removed.
func retype(sent, masked jsonv.Value) jsonv.Value {
	switch {
	case !masked.IsSet():
		return jsonv.Value{}
	case sent.Kind() == jsonv.String || !sent.Present():
		return masked
	default:
		return masked.Parsed()
	}
}
