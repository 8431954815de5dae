package pricing

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/base/isotime"
	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/usage"
)

// fields reads a model in Langfuse's JSON form, which its API and its price list share. Null counts as absent.
type fields struct {
	object jsonv.Value
	path   string // of the object, ending in a dot
	err    *error // the first failure
}

func (f fields) fail(key, problem string) {
	if *f.err == nil {
		*f.err = fmt.Errorf("%s%s: %s", f.path, key, problem)
	}
}

func (f fields) get(key string, kind jsonv.Kind) jsonv.Value {
	v := f.object.Get(key)
	if v.IsSet() && v.Kind() != kind {
		f.fail(key, fmt.Sprintf("expected %s, received %s", kind, v.Kind()))
	}
	return v
}

func (f fields) text(key string) string { return f.get(key, jsonv.String).Str() }

func (f fields) flag(key string) bool { return f.get(key, jsonv.Bool).Truthy() }

func (f fields) decimal(key string, v jsonv.Value) usage.Decimal {
	d, ok := usage.DecimalOf(v)
	if !ok {
		f.fail(key, fmt.Sprintf("expected number, received %s", v.Kind()))
	}
	return d
}

func (f fields) number(key string) float64 {
	n, _ := strconv.ParseFloat(f.decimal(key, f.object.Get(key)).String(), 64) // infinite if out of range
	return n
}

// time returns the zero time for a missing field.
func (f fields) time(key string) time.Time {
	if !f.object.Get(key).IsSet() {
		return time.Time{}
	}
	t, err := parseTime(f.text(key))
	if err != nil {
		f.fail(key, err.Error())
	}
	return t
}

// objects returns the objects in a list.
func (f fields) objects(key string) []fields {
	var objects []fields
	for i, item := range f.get(key, jsonv.Array).Items() {
		at := fmt.Sprintf("%s[%d]", key, i)
		if item.Kind() != jsonv.Object {
			f.fail(at, fmt.Sprintf("expected object, received %s", item.Kind()))
		}
		objects = append(objects, fields{item, f.path + at + ".", f.err})
	}
	return objects
}

func (f fields) model() Model {
	m := Model{
		Name:      f.text("modelName"),
		Pattern:   f.text("matchPattern"),
		Unit:      strings.ToUpper(f.text("unit")),
		Tokenizer: strings.ToLower(f.text("tokenizerId")),
	}
	if start := f.time("startDate"); !start.IsZero() {
		m.StartDate = &start
	}
	if config := f.object.Get("tokenizerConfig").Parsed(); config.IsSet() {
		m.TokenizerConfig = config.AppendJSON(nil)
	}
	for _, tier := range f.objects("pricingTiers") {
		m.Tiers = append(m.Tiers, tier.tier())
	}
	return m
}

func (f fields) tier() Tier {
	t := Tier{
		ID:        f.text("id"),
		Name:      strings.TrimSpace(f.text("name")),
		IsDefault: f.flag("isDefault"),
		Prices:    map[string]usage.Decimal{},
	}
	priority := f.number("priority")
	t.Priority = int(min(max(priority, -1), maxPriority+1))
	if float64(t.Priority) != priority {
		f.fail("priority", fmt.Sprintf("must be a whole number from 0 to %d", maxPriority))
	}
	for _, condition := range f.objects("conditions") {
		t.Conditions = append(t.Conditions, condition.condition())
	}
	for _, m := range f.get("prices", jsonv.Object).Members() {
		t.Prices[m.Key] = f.decimal("prices."+m.Key, m.Value)
	}
	return t
}

func (f fields) condition() Condition {
	c := Condition{Source: f.text("source"), Operator: strings.ToLower(f.text("operator"))}
	if c.Source == "" {
		c.UsagePattern = f.text("usageDetailPattern")
		c.CaseSensitive = f.flag("caseSensitive")
		c.Value = f.number("value")
		return c
	}
	c.Key = f.text("key")
	c.Operator = cmp.Or(c.Operator, operatorIn)
	for i, v := range f.get("values", jsonv.Array).Items() {
		if v.Kind() != jsonv.String {
			f.fail(fmt.Sprintf("values[%d]", i), fmt.Sprintf("expected string, received %s", v.Kind()))
		}
		c.Values = append(c.Values, v.Str())
	}
	return c
}

// parseTime reads an ISO 8601 time, or a date, which stands for its start in UTC.
func parseTime(text string) (time.Time, error) {
	var clamped row.Adjustments // harmless, since the calls' times are clamped alike
	t, err := isotime.Parse(text, &clamped)
	if errors.Is(err, isotime.ErrNoClock) {
		t, err = isotime.Parse(strings.TrimSpace(text)+"T00:00:00Z", &clamped)
	}
	return t.Std(), err
}
