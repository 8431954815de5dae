package query

import (
	"encoding/json"
	"math"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/filter"
)

// object is a JSON object whose keys depend on the request.
type object = map[string]any

// jsonTime is a time as answers spell it.
type jsonTime row.Time

func (s jsonTime) MarshalText() ([]byte, error) {
	return row.Time(s).Std().AppendFormat(nil, "2006-01-02T15:04:05.000Z"), nil
}

func orNull(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func orEmpty[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

func mapped[T, U any](items []T, f func(*T) U) []U {
	result := make([]U, len(items))
	for i := range items {
		result[i] = f(&items[i])
	}
	return result
}

// elapsed is in seconds.
func elapsed(from row.Time, to *row.Time) *float64 {
	if to == nil {
		return nil
	}
	return new(float64(*to-from) / 1e6)
}

// parsed returns the JSON value that a stored text is, else the text, and null for none.
func parsed(text string) any {
	value, err := jsonv.Parse(text)
	if err != nil {
		return orNull(text)
	}
	return json.RawMessage(appendExact(nil, value))
}

// appendExact appends JSON in which each integer that a double would round is a string.
func appendExact(b []byte, v jsonv.Value) []byte {
	switch v.Kind() {
	case jsonv.Array:
		b = append(b, '[')
		for i, item := range v.Items() {
			if i > 0 {
				b = append(b, ',')
			}
			b = appendExact(b, item)
		}
		return append(b, ']')
	case jsonv.Object:
		b = append(b, '{')
		for i, member := range v.Members() {
			if i > 0 {
				b = append(b, ',')
			}
			b = jsonv.AppendQuoted(b, member.Key)
			b = append(b, ':')
			b = appendExact(b, member.Value)
		}
		return append(b, '}')
	case jsonv.Number:
		f, _ := v.Float()
		if math.Abs(f) >= 1<<53 && !strings.ContainsAny(v.Text(), ".eE") {
			return jsonv.AppendQuoted(b, v.Text())
		}
	}
	return v.AppendJSON(b)
}

func entries[V, U any](m row.Map[V], f func(V) U) map[string]U {
	result := make(map[string]U, len(m))
	for _, entry := range m {
		result[entry.Key] = f(entry.Value)
	}
	return result
}

func same[V any](value V) V { return value }

func dollars(amount row.Money) json.Number { return json.Number(amount.Dollars()) }

// sideOf adds up the entries whose key has the word, which is input or output. Without any it is nil.
func sideOf[V any](details row.Map[V], word string, value func(V) decimal.Decimal) *json.Number {
	var sum decimal.Decimal
	var number *json.Number
	for _, entry := range details {
		if strings.Contains(filter.LowerASCII(entry.Key), word) {
			sum = sum.Add(value(entry.Value))
			number = new(json.Number(sum.String()))
		}
	}
	return number
}

func sideTokens(e *row.Event, word string) json.Number {
	if sum := sideOf(e.UsageDetails, word, decimal.NewFromUint64); sum != nil {
		return *sum
	}
	return "0"
}

func sideCost(e *row.Event, word string) *json.Number {
	return sideOf(e.CostDetails, word, func(amount row.Money) decimal.Decimal {
		return decimal.New(int64(amount), -row.MoneyScale)
	})
}

func totalOf[V any](details row.Map[V]) V {
	total, _ := details.Get("total")
	return total
}

// price returns a unit price in the default tier of the span's model, as a decimal, or "".
func (r *request) price(e *row.Event, usage string) string {
	if e.ModelID == "" {
		return ""
	}
	model, _ := r.Prices().Model(r.ProjectID, e.ModelID)
	for _, tier := range model.Tiers {
		if price, found := tier.Prices[usage]; found && tier.IsDefault {
			return price.String()
		}
	}
	return ""
}
