package pricing

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/usage"
)

// A price of 0.000001 for a million units is 1 Money for each.
const testPrices = `
model acme
  match (?i)^acme$
  tokenizer openai {"tokenizerModel":"gpt-4"}
  price 0.000002 input input_tokens
  price 0.000001 input_cached_tokens cache_read_input_tokens
  price 0.000005 output
  tier 3 Long
    when usage gt 1000 ^INPUT
    price 0.000004 input
  tier 1 Long and fast
    when model_parameters speed in fast 2 true
    when cased-usage gte 1000 ^input$
    price 0.000008 input
  tier 2 Gold
    when metadata plan in gold
    price 0 input

model embedder
  match ^embedder$
  price 0.000003 total
`

func list(t testing.TB, file string) []Model {
	t.Helper()
	models, err := ParseList([]byte(file))
	if err != nil {
		t.Fatal(err)
	}
	return models
}

func parse(t testing.TB, text string) jsonv.Value {
	t.Helper()
	v, err := jsonv.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func provided(t testing.TB, counts, costs string) row.Usage {
	var adj row.Adjustments
	return row.Usage{
		ProvidedUsageDetails: usage.Details(parse(t, counts), &adj),
		ProvidedCostDetails:  usage.Costs(parse(t, costs), &adj),
	}
}

func derived(u row.Usage) string {
	tier := "-"
	if u.PricingTierName != nil {
		tier = *u.PricingTierName
	}
	return fmt.Sprint(u.UsageDetails, u.CostDetails, " ", tier)
}

func TestPrice(t *testing.T) {
	book := NewBook(list(t, testPrices), nil)
	for _, c := range []struct {
		name, model, usage, costs, parameters, plan, level, input, output string
		counts                                                            bool
		want                                                              string
	}{
		{name: "priced", model: "ACME", usage: `"input":10,"output":3,"images":1`, input: "unread",
			want: `[{input 10} {output 3} {images 1} {total 14}] [{input 20} {output 15} {total 35}] Standard`},
		{name: "unknown model", model: "other", usage: `"input":10,"total":4`, want: `[{input 10} {total 4}] [] -`},
		{name: "nothing priced", model: "acme", usage: `"total":9`, want: `[{total 9}] [] Standard`},
		{name: "priced total", model: "embedder", usage: `"prompt_tokens":4,"total_tokens":4`,
			want: `[{prompt_tokens 4} {total_tokens 4} {total 4}] [{total 12}] Standard`},
		{name: "one quantity under two keys", model: "acme", usage: `"input":7,"input_tokens":7,` +
			`"input_cached_tokens":7,"cache_read_input_tokens":7`,
			want: `[{input 7} {input_cached_tokens 7} {total 14}] ` +
				`[{input 14} {input_cached_tokens 7} {total 21}] Standard`},
		{name: "other names for the sides", model: "acme", usage: `"inputTokens":9,"input":1,"outputTokens":2`,
			want: `[{input 1} {outputTokens 2} {total 3}] [{input 2} {outputTokens 10} {total 12}] Standard`},

		{
			name: "at a threshold", model: "acme", usage: `"input":1000`,
			want: `[{input 1000} {total 1000}] [{input 2000} {total 2000}] Standard`,
		},
		{name: "a sum over a threshold", model: "acme", usage: `"input":1000,"input_x":1`,
			want: `[{input 1000} {input_x 1} {total 1001}] [{input 4000} {input_x 4} {total 4004}] Long`},
		{name: "lowest priority number wins", model: "acme", usage: `"input":2000`, parameters: `{"speed":2}`,
			plan: "gold",
			want: `[{input 2000} {total 2000}] [{input 16000} {total 16000}] Long and fast`},
		{name: "all conditions must hold", model: "acme", usage: `"input":1,"INPUT_X":999`,
			parameters: `{"speed":"fast"}`, plan: "gold",
			want: `[{input 1} {INPUT_X 999} {total 1000}] [{input 0} {INPUT_X 0} {total 0}] Gold`},
		{name: "only top-level parameters", model: "acme", usage: `"input":1000`, parameters: `{"x":{"speed":"fast"}}`,
			want: `[{input 1000} {total 1000}] [{input 2000} {total 2000}] Standard`},

		{name: "a provided cost wins", model: "acme", usage: `"input":1,"output":1`, costs: `"output":9e-12`,
			want: `[{input 1} {output 1} {total 2}] [{output 9} {total 9}] Standard`},
		{
			name: "a custom cost has no total", model: "acme", costs: `"input":1e-12,"search":0`, input: "unread",
			want: `[] [{input 1} {search 0}] -`,
		},

		{name: "counted", model: "acme", input: "one two three", output: "four", counts: true,
			want: `[{input 3} {output 1} {total 4}] [{input 6} {output 5} {total 11}] Standard`},
		{
			name: "one side counted", model: "acme", output: "four", counts: true,
			want: `[{output 1} {total 1}] [{output 5} {total 5}] Standard`,
		},
		{name: "a failed call is not counted", model: "acme", level: "ERROR", input: "one", want: `[] [] -`},
		{
			name: "a failed call's usage is priced", model: "acme", level: "ERROR", usage: `"input":1`,
			want: `[{input 1} {total 1}] [{input 2} {total 2}] Standard`,
		},
		{name: "no tokenizer", model: "embedder", input: "one", want: `[] [] -`},
		{
			name: "messages without content", model: "acme", input: `[{"role":"user"}]`,
			output: `{"finish_reason":"stop"}`, want: `[] [] -`,
		},
		{name: "a tier takes a side that it lacks from the default", model: "acme", usage: `"input":1001,"output":1`,
			want: `[{input 1001} {output 1} {total 1002}] [{input 4004} {output 5} {total 4009}] Long`},
		{name: "no text", model: "acme", want: `[] [] -`},
	} {
		t.Run(c.name, func(t *testing.T) {
			u := provided(t, "{"+c.usage+"}", "{"+c.costs+"}")
			u.UsageDetails, u.CostDetails, u.PricingTierName = row.Map[uint64]{{Key: "stale"}},
				row.Map[row.Money]{{Key: "stale"}}, new("stale")
			e := row.Event{
				ProvidedModelName: c.model, Usage: u, ModelParameters: c.parameters, Level: c.level, Input: c.input,
				Output:        c.output,
				MetadataNames: []string{"plan"}, MetadataValues: []string{c.plan}, ModelID: "stale",
			}
			o := row.Observation{
				ProvidedModelName: &c.model, Usage: u, ModelParameters: &c.parameters, Level: c.level, Input: &c.input,
				Output:          &c.output,
				Metadata:        row.Map[string]{{Key: "plan", Value: c.plan}},
				TotalCost:       new(row.Money(-1)),
				InternalModelID: new("stale"),
			}
			if book.CountsEvent(&e, false) != c.counts || book.CountsObservation(&o) != c.counts ||
				book.CountsEvent(&e, true) {
				t.Errorf("counts should be %t", c.counts)
			}
			if adj := book.PriceEvent(&e, false) | book.PriceObservation(&o); adj != 0 {
				t.Errorf("adjustments %b", adj)
			}
			if got := derived(e.Usage); got != c.want || !reflect.DeepEqual(e.Usage, o.Usage) {
				t.Errorf("got %s\nand %s\nwant %s", got, derived(o.Usage), c.want)
			}
			if total, ok := o.CostDetails.Get("total"); ok != (o.TotalCost != nil) || (ok && total != *o.TotalCost) {
				t.Errorf("total cost %v", o.TotalCost)
			}
			if known := c.model != "other"; known != (e.ModelID == strings.ToLower(c.model)) ||
				known != (o.InternalModelID != nil) || e.ModelID == "stale" {
				t.Errorf("model ids %q and %v", e.ModelID, o.InternalModelID)
			}
			if book.PriceEvent(&e, true); derived(e.Usage) != `[] [] -` {
				t.Errorf("unpriced: got %s", derived(e.Usage))
			}
		})
	}
}

func TestWhatASpanSaysBesideItsUsage(t *testing.T) {
	book := BookOf(list(t, `
model chat
  match ^chat$
  price 0.000002 input
  price 0.000004 input_cache_creation
  price 0.00001 output
  tier 1 Flex
    when model_parameters service_tier in flex
    price 0.000001 input
    price 0.000002 input_cache_creation
    price 0.000005 output
model vectors
  match ^vectors$
  tokenizer openai {"tokenizerModel":"gpt-4"}
  price 0.000003 input`))
	const plain, flex = `[{input 20} {total 20}]`, `[{input 10} {total 10}]`
	for name, c := range map[string]struct {
		model, kind, usage, attribute, value, parameters, input, output, want string
	}{
		"the tier that served": {attribute: "gen_ai.response.service_tier", value: "Flex", want: flex},
		"outranks that asked for": {
			attribute: "openai.response.service_tier", value: "default", parameters: `{"service_tier":"flex"}`,
			want: plain,
		},
		"the tier asked for":      {attribute: "openai.request.service_tier", value: "flex", want: flex},
		"in a whole response":     {output: `{"id": "resp_1", "service_tier": "flex"}`, want: flex},
		"not in the model's text": {output: `{"id":"order-1","service_tier":"flex"}`, want: plain},
		"in the usage object":     {usage: `{"input":10,"service_tier":"flex"}`, want: flex},
		"the requested model":     {model: "chat-next", attribute: "gen_ai.request.model", value: "chat", want: plain},
		"among the parameters":    {model: "chat-next", parameters: `{"model":"chat"}`, want: plain},
		"a framework's cost":      {model: "house", attribute: "operation.cost", value: "7e-12", want: `[{total 7}]`},
		"yields to a price":       {attribute: "operation.cost", value: "7e-12", want: plain},
		"and is none if it is 0":  {model: "house", attribute: "operation.cost", value: "0", want: `[]`},
		"parts without a price": {
			usage: `{"input":1,"input_cache_creation_1h":1,"input_audio":0,"output_reasoning":1,"output_seconds":1}`,
			want:  `[{input 2} {input_cache_creation_1h 4} {output_reasoning 10} {total 16}]`,
		},
		"an embedding's total": {model: "vectors", usage: `{"total":10}`, want: `[{total 30}]`},
		"an embedding's vector": {
			model: "vectors", kind: "EMBEDDING", usage: `{}`, input: "one", output: "[0.1,0.2]",
			want: `[{input 3} {total 3}]`,
		},
	} {
		u := provided(t, cmp.Or(c.usage, `{"input":10}`), `{}`)
		model := cmp.Or(c.model, "chat")
		e := row.Event{
			ProvidedModelName: model, Type: c.kind, Usage: u, ModelParameters: c.parameters, Input: c.input,
			Output:        c.output,
			MetadataNames: []string{"attributes." + c.attribute}, MetadataValues: []string{c.value},
		}
		o := row.Observation{
			ProvidedModelName: &model, Type: c.kind, Usage: u, ModelParameters: &c.parameters, Input: &c.input,
			Output:   &c.output,
			Metadata: row.Map[string]{{Key: "attributes", Value: fmt.Sprintf(`{%q:%q}`, c.attribute, c.value)}},
		}
		book.PriceEvent(&e, false)
		book.PriceObservation(&o)
		if fmt.Sprint(e.CostDetails) != c.want || !reflect.DeepEqual(e.Usage, o.Usage) {
			t.Errorf("%s: got %s and %s, want %s", name, derived(e.Usage), derived(o.Usage), c.want)
		}
	}
}

func TestOperators(t *testing.T) {
	for operator, want := range map[string]string{
		"gt": "6", "gte": "56", "lt": "4", "lte": "45", "eq": "5", "neq": "46",
	} {
		book := NewBook(list(t, "model m\nmatch ^m$\nprice 1 x\ntier 1 T\nwhen usage "+operator+" 5 x\nprice 1 x"), nil)
		got := ""
		for n := 4; n <= 6; n++ {
			e := row.Event{ProvidedModelName: "m", Usage: provided(t, fmt.Sprintf(`{"x":%d}`, n), `{}`)}
			if book.PriceEvent(&e, false); *e.PricingTierID == "m_tier_1" {
				got += fmt.Sprint(n)
			}
		}
		if got != want {
			t.Errorf("%s 5 holds for %s", operator, got)
		}
	}
}

func TestCostsAlwaysFitTheirColumns(t *testing.T) {
	var keys []string
	for i := range 12 {
		keys = append(keys, fmt.Sprint("Input", i), fmt.Sprint("x_OUTPUT", i))
	}
	book := NewBook(list(t, "model m\nmatch ^m$\nprice 1e9 "+strings.Join(keys, " ")), nil)
	random := rand.New(rand.NewPCG(5, 6))
	for range 500 {
		e := row.Event{ProvidedModelName: "m"}
		sign := row.Money(random.IntN(3) - 1)
		for _, key := range keys[:1+random.IntN(len(keys))] {
			e.ProvidedUsageDetails.Set(key, random.Uint64()>>random.IntN(64))
			if sign != 0 {
				e.ProvidedCostDetails.Set(key, sign*(row.MaxMoney-row.Money(random.Int64N(1e17))))
			}
		}
		before := slices.Clone(e.ProvidedCostDetails)
		book.PriceEvent(&e, false)
		var sum float64
		for _, cost := range e.CostDetails {
			if cost.Value > row.MaxMoney || cost.Value < -row.MaxMoney {
				t.Fatalf("%v is beyond its column", cost)
			}
			if cost.Key != "total" {
				sum += math.Abs(float64(cost.Value))
			}
		}
		if sum == 0 && e.ProvidedUsageDetails[0].Value != 0 || sum >= math.MaxInt64 ||
			!slices.Equal(before, e.ProvidedCostDetails) {
			t.Fatalf("%v came to %v", e.ProvidedCostDetails, e.CostDetails)
		}
	}
}

func TestPrecedence(t *testing.T) {
	own := list(t, `
model first
  match ^house
  created 2025-01-01
  price 1 input
model second
  match ^house-b
  created 2025-02-01
  price 1 input
model from-march
  match ^house|^gpt-4o$
  start 2026-03-01
  price 1 input
model from-june
  match ^house
  start 2026-06-01T02:00:00+02:00
  price 1 input`)
	for i := range own {
		own[i].ProjectID = "p"
	}
	broken := Model{ID: "broken", ProjectID: "p", Pattern: "(?!x)"}
	book := NewBook(nil, append(own, broken))
	for _, c := range []struct{ project, model, day, want string }{
		{"p", "house-a", "2026-02-28", "first"},
		{"p", "house-b", "2026-02-28", "second"},
		{"p", "house-b", "2026-03-01", "from-march"},
		{"p", "house-b", "2026-06-01", "from-june"},
		{"p", "gpt-4o", "2026-02-28", "gpt-4o"},
		{"p", "gpt-4o", "2026-03-01", "from-march"},
		{"q", "gpt-4o", "2026-03-01", "gpt-4o"},
		{"q", "house-a", "2026-03-01", ""},
		{"p", "house" + strings.Repeat("x", maxNameBytes), "2026-03-01", ""},
	} {
		day, _ := time.Parse(time.DateOnly, c.day)
		e := row.Event{ProjectID: c.project, ProvidedModelName: c.model, StartTime: row.TimeOf(day)}
		book.PriceEvent(&e, false)
		if m, _ := book.Model(c.project, e.ModelID); m.Name != c.want {
			t.Errorf("%s of %s on %s: got %q, want %q", c.model, c.project, c.day, m.Name, c.want)
		}
	}
	if _, found := book.Model("q", "first"); found || len(book.Models("p")) != len(book.Models("q"))+5 {
		t.Error("a project sees another's models")
	}
	if !slices.IsSortedFunc(book.Models("p"), func(a, b Model) int { return strings.Compare(a.Name, b.Name) }) {
		t.Error("the models are not sorted by name")
	}
	if book.CheckName(Model{ProjectID: "p", Name: "first"}) == nil ||
		book.CheckName(Model{ProjectID: "p", Name: "gpt-4o"}) != nil {
		t.Error("only the name of an own model is taken")
	}
}

func TestImportedModels(t *testing.T) {
	shipped := Default().match("", "gpt-4o", 0)
	for dates, wins := range map[string]bool{
		"id " + shipped.ID + "\nupdated 2020-01-01":                     false,
		"id " + shipped.ID + "\nupdated 2200-01-01":                     true,
		"id " + shipped.ID + "\nupdated " + fileTime(shipped.UpdatedAt): true,
		"id " + shipped.ID:             true,
		"id other":                     true,
		"id other\ncreated 2020-01-01": false,
	} {
		book := NewBook(list(t, "model mine\nmatch ^gpt-4o$\n"+dates+"\nprice 1 input"), nil)
		if got := book.match("", "gpt-4o", 0).Name; (got == "mine") != wins {
			t.Errorf("%q: %s wins", dates, got)
		}
	}
}

func TestMatchCacheIsBounded(t *testing.T) {
	// The cache has room for nine more names of this length, so the tenth empties it.
	book := &Book{matches: map[matchKey][]*entry{}, cachedBytes: maxCachedBytes - 10*2000}
	for i := range 15 {
		book.match("p", fmt.Sprintf("%2000d", i), 0)
	}
	if n := len(book.matches); n != 6 {
		t.Errorf("%d names are cached", n)
	}
}

func BenchmarkPriceEvent(b *testing.B) {
	for _, model := range []string{"gpt-4o", "claude-sonnet-4-5", "gpt-5.4"} {
		b.Run(model, func(b *testing.B) {
			e := row.Event{
				ProvidedModelName: model, ModelParameters: `{"temperature":0.2,"max_tokens":1024}`,
				Usage: provided(b, `{"input":1200,"output":340,"input_cached_tokens":800}`, `{}`),
			}
			for b.Loop() {
				Default().PriceEvent(&e, false)
			}
		})
	}
}

func BenchmarkNewBook(b *testing.B) {
	own := list(b, testPrices)
	for b.Loop() {
		NewBook(nil, own)
	}
}
