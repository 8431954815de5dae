package otlp

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/nocopy"
)

// Revise returns the export as it is in edited, which is what JSON printed after someone has changed it.
// An error says how the shape is wrong, and quotes nothing.
//
// Every resource must keep its scopeSpans array and every scope its spans array, and one of each must remain: so an
// answer that is empty by accident is not taken for the wish to drop spans. Spans that were taken out count as
// rejected. None may be added, and all keep their ids.
func (e *Export) Revise(edited []byte, maxBytes int) (*Export, error) {
	list, err := jsonv.Parse(nocopy.String(edited))
	if err != nil {
		return nil, err
	}
	returned, err := spansIn(list)
	if err != nil {
		return nil, err
	}
	sent := e.inOrder()
	ids, err := identify(sent, returned)
	if err != nil {
		return nil, err
	}
	groups := mapItems(list, func(group jsonv.Value) jsonv.Value {
		return group.With("scopeSpans", mapItems(group.Get("scopeSpans"), func(scoped jsonv.Value) jsonv.Value {
			return scoped.With("spans", mapItems(scoped.Get("spans"), func(span jsonv.Value) jsonv.Value {
				own := ids[0]
				ids = ids[1:]
				return jsonv.NewObject(append(span.Members(),
					own.trace.member("traceId"), own.span.member("spanId"), own.parent.member("parentSpanId"))...)
			}))
		}))
	})
	revised, err := SplitValues(groups, len(edited), maxBytes)
	if err != nil {
		return nil, err
	}
	if revised.Rejected > 0 {
		return nil, errors.New("a list of attributes or events is not an array")
	}
	revised.Signal = e.Signal
	revised.Rejected = e.Rejected
	revised.Reason = e.Reason
	if dropped := len(sent) - len(returned); dropped > 0 {
		revised.Rejected += dropped
		items := vocabularies[e.Signal].plural
		reason := fmt.Sprintf("%s; masking dropped %d of %d %s", e.Reason, dropped, len(sent), items)
		revised.Reason = strings.TrimPrefix(reason, "; ")
	}
	return revised, nil
}

func (i id) member(key string) jsonv.Member {
	return jsonv.Member{Key: key, Value: jsonv.NewString(string(i.append(nil)))}
}

func mapItems(list jsonv.Value, f func(jsonv.Value) jsonv.Value) jsonv.Value {
	items := make([]jsonv.Value, len(list.Items()))
	for i, item := range list.Items() {
		items[i] = f(item)
	}
	return jsonv.NewArray(items...)
}

// spansIn checks the frame of a resourceSpans array and returns its spans.
func spansIn(list jsonv.Value) (spans []jsonv.Value, err error) {
	if list.Kind() != jsonv.Array {
		return nil, fmt.Errorf("it is of type %s, not an array", list.Kind())
	}
	scopes := 0
	for _, group := range list.Items() {
		if group.Get("scopeSpans").Kind() != jsonv.Array {
			return nil, errors.New("an element has no scopeSpans array")
		}
		for _, scoped := range group.Get("scopeSpans").Items() {
			if scoped.Get("spans").Kind() != jsonv.Array {
				return nil, errors.New("a scope has no spans array")
			}
			scopes++
			spans = append(spans, scoped.Get("spans").Items()...)
		}
	}
	if scopes == 0 {
		return nil, errors.New("it has no scope; to drop every span, leave a scope whose spans array is empty")
	}
	for _, span := range spans {
		for _, pair := range span.Get("attributes").Items() {
			if !pair.Get("key").IsSet() {
				return nil, errors.New("an attribute has no key")
			}
		}
	}
	return spans, nil
}

// identify returns the ids with which each returned span was sent.
//
// An editor that replaces patterns in every string now and then hits an id, such as one of 16 digits. Such a span is
// still known by its position and its other id, as long as no span was taken out.
func identify(sent []placed, returned []jsonv.Value) ([]*spanIDs, error) {
	type name struct{ trace, span string }
	nameOf := func(trace, span id) name { return name{string(trace.append(nil)), string(span.append(nil))} }
	all := make([]spanIDs, len(sent))
	// unmatched has the positions of the sent spans that no returned span has been matched to.
	unmatched := make(map[name][]int, len(sent))
	for i, s := range sent {
		for r := (reader{rest: s.span}); r.next(); {
			all[i].read(&r)
		}
		key := nameOf(all[i].trace, all[i].span)
		unmatched[key] = append(unmatched[key], i)
	}
	idsOf := func(span jsonv.Value) (trace, own id) {
		trace, _ = jsonID(span.Get("traceId"), traceIDSize)
		own, _ = jsonID(span.Get("spanId"), spanIDSize)
		return trace, own
	}
	found := make([]*spanIDs, len(returned))
	taken := make([]bool, len(sent))
	for i, span := range returned {
		key := nameOf(idsOf(span))
		if positions := unmatched[key]; len(positions) > 0 {
			found[i] = &all[positions[0]]
			taken[positions[0]] = true
			unmatched[key] = positions[1:]
		}
	}
	for i, span := range returned {
		if found[i] != nil {
			continue
		}
		trace, own := idsOf(span)
		sharesAnID := func() bool {
			return bytes.Equal(trace.bytes, all[i].trace.bytes) || bytes.Equal(own.bytes, all[i].span.bytes)
		}
		if len(returned) != len(sent) || taken[i] || !sharesAnID() {
			return nil, errors.New("it has a span that was not sent")
		}
		found[i] = &all[i]
	}
	return found, nil
}
