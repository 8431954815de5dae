package usage

import (
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
)

// Cost reads one amount of dollars from a number or a numeric string, rounded to Money and clamped.
// It may be negative. Null and Absent give false; so does any other value, which counts as dropped.
func Cost(v jsonv.Value, adjusted *row.Adjustments) (row.Money, bool) {
	amount, ok := DecimalOf(v)
	if !ok {
		if v.IsSet() {
			adjusted.Add(row.CostDropped)
		}
		return 0, false
	}
	return amount.Times(1, adjusted), true
}

// DecimalOf reads a number or a numeric string.
func DecimalOf(v jsonv.Value) (Decimal, bool) {
	if v.Kind() != jsonv.Number && v.Kind() != jsonv.String {
		return Decimal{}, false
	}
	return ParseDecimal(strings.TrimSpace(v.Text()))
}

// Costs reads an object of amounts as Cost does, and leaves out the negative ones. Any other value gives nil.
func Costs(v jsonv.Value, adjusted *row.Adjustments) row.Map[row.Money] {
	var costs row.Map[row.Money]
	for _, m := range v.Members() {
		amount, ok := DecimalOf(m.Value)
		switch {
		case ok && !amount.Negative():
			costs = append(costs, row.Entry[row.Money]{Key: m.Key, Value: amount.Times(1, adjusted)})
		case m.Value.IsSet():
			adjusted.Add(row.CostDropped)
		}
	}
	return costs
}
