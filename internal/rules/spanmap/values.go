package spanmap

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/tracefold/tracefold/internal/base/isotime"
	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/otlp"
)

func member(key string, v jsonv.Value) jsonv.Member { return jsonv.Member{Key: key, Value: v} }

// or returns v if it is set, and otherwise fallback.
func or(v, fallback jsonv.Value) jsonv.Value {
	if v.IsSet() {
		return v
	}
	return fallback
}

// text is a value in a text column: a string as it is, null as "", and anything else as JSON.
func text(v jsonv.Value) string {
	if !v.IsSet() {
		return ""
	}
	return v.Text()
}

// loose is text, except that an array is its elements joined with commas.
func loose(v jsonv.Value) string {
	if v.Kind() != jsonv.Array {
		return text(v)
	}
	return string(appendLoose(nil, v))
}

func appendLoose(b []byte, v jsonv.Value) []byte {
	if v.Kind() != jsonv.Array {
		return append(b, text(v)...)
	}
	separator := ""
	for item := range v.EachItem {
		b = appendLoose(append(b, separator...), item)
		separator = ","
	}
	return b
}

// word returns a string in the form in which vocabularies list it.
func word(v jsonv.Value) string { return strings.ToLower(strings.TrimSpace(v.Str())) }

func isTrue(v jsonv.Value) bool {
	return (v.Kind() == jsonv.Bool && v.Truthy()) || word(v) == "true"
}

// tags reads an array, its JSON text, or a list with commas.
func tags(v jsonv.Value) (list []string) {
	if parsed := v.Parsed(); parsed.Kind() == jsonv.Array {
		for item := range parsed.EachItem {
			if item.IsSet() {
				list = append(list, loose(item))
			}
		}
		return list
	}
	if v.Kind() != jsonv.String {
		return nil
	}
	list = strings.Split(v.Str(), ",")
	if len(list) > 1 {
		for i := range list {
			list[i] = strings.TrimSpace(list[i])
		}
	}
	return list
}

// leadingInteger returns a number without its fraction, or the integer at the start of a string, or Absent.
func leadingInteger(v jsonv.Value) jsonv.Value {
	n, ok := otlp.Number(v)
	if !ok {
		s := strings.TrimSpace(v.Str())
		after := strings.TrimLeft(strings.TrimLeft(s, "+-"), "0123456789")
		n, _ = otlp.Number(jsonv.NewString(s[:len(s)-len(after)]))
	}
	if f, ok := n.Float(); ok && f != math.Trunc(f) {
		return jsonv.NewFloat(math.Trunc(f))
	}
	return n
}

// date reads an ISO 8601 time, bare or in JSON quotes. Without a zone it is in UTC, and without a clock at midnight.
func date(v jsonv.Value, adjusted *row.Adjustments) (row.Time, bool) {
	s := strings.TrimSpace(v.Parsed().Str())
	t, err := isotime.Parse(s, adjusted)
	switch {
	case errors.Is(err, isotime.ErrNoZone):
		t, err = isotime.Parse(s+"Z", adjusted)
	case errors.Is(err, isotime.ErrNoClock):
		t, err = isotime.Parse(s+"T00:00:00Z", adjusted)
	}
	if err != nil && v.Filled() {
		adjusted.Add(row.TimeDropped)
	}
	return t, err == nil
}

// entries returns the members of an object, or the elements of an array under their indexes.
func entries(v jsonv.Value) []jsonv.Member {
	members := v.Members()
	for i, item := range v.Items() {
		members = append(members, member(strconv.Itoa(i), item))
	}
	return members
}

// parametersOf returns model parameters as they are stored: an object in which whatever is neither a string nor a
// number has become JSON text. It returns Absent if v is no object or array.
func parametersOf(v jsonv.Value) jsonv.Value {
	if v.Kind() != jsonv.Object && v.Kind() != jsonv.Array {
		return jsonv.Value{}
	}
	members := entries(v)
	cleaned := make([]jsonv.Member, len(members))
	for i, m := range members {
		cleaned[i] = m
		if m.Value.Kind() != jsonv.Number {
			cleaned[i].Value = jsonv.NewString(m.Value.Text())
		}
	}
	return jsonv.NewObject(cleaned...)
}

// parametersIn reads model parameters from an attribute that holds JSON.
func parametersIn(key string) func(*span) jsonv.Value {
	return func(s *span) jsonv.Value { return parametersOf(s.get(key).Parsed()) }
}
