package pricing

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

func create(t *testing.T, fields string) (Model, error) {
	body := parse(t, `{"modelName":"mine","matchPattern":"^mine$","unit":"TOKENS",`+fields+`}`)
	return Create(body, "p", "id", time.Date(2026, 5, 6, 7, 8, 9, 0, time.UTC))
}

func reply(t *testing.T, fields string) string {
	t.Helper()
	m, err := create(t, fields)
	if err != nil {
		t.Fatal(err)
	}
	data, err := json.Marshal(m.API())
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestCreateWithFlatPrices(t *testing.T) {
	got := reply(t,
		`"inputPrice":1e-7,"outputPrice":"0","totalPrice":0,"startDate":"2026-01-01 01:00:00+0100","tokenizerId":null`)
	const want = `{"createdAt":"2026-05-06T07:08:09.000Z","id":"id","inputPrice":0.0000001,"isLangfuseManaged":false,` +
		`"matchPattern":"^mine$","modelName":"mine","outputPrice":0,"prices":{"input":{"price":0.0000001},` +
		`"output":{"price":0}},` +
		`"pricingTiers":[{"conditions":[],"id":"id_tier_default","isDefault":true,"name":"Standard",` +
		`"prices":{"input":0.0000001,"output":0},"priority":0}],"scope":"PROJECT",` +
		`"startDate":"2026-01-01T00:00:00.000Z",` +
		`"tokenizerConfig":null,"tokenizerId":null,"totalPrice":null,"unit":"TOKENS"}`
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

// tiers gives a valid default tier and a valid second one, with more laid over the second.
func tiers(more string) string {
	return `"pricingTiers":[{"name":"Base","isDefault":true,"priority":0,"prices":{"input":1}},` +
		`{"name":" Big ","priority":5,"prices":{"input":2},"conditions":[{"source":"metadata","key":"k",` +
		`"operator":"in","values":["v"]},` +
		`{"usageDetailPattern":"in","operator":"eq","value":0}],` + more + `}]`
}

func TestCreateWithTiers(t *testing.T) {
	const want = `{"conditions":[{"key":"k","operator":"in","source":"metadata","values":["v"]},` +
		`{"caseSensitive":false,"operator":"eq","usageDetailPattern":"in","value":0}],` +
		`"id":"id_tier_5","isDefault":false,"name":"Big","prices":{"input":2},"priority":5}`
	if got := reply(t, tiers(`"id":"copied"`)); !strings.Contains(got, want) ||
		!strings.Contains(got, `"inputPrice":1,`) {
		t.Errorf("got %s", got)
	}
}

func TestCreateRefuses(t *testing.T) {
	const flat, second = `"inputPrice":1,`, "pricingTiers[1]."
	condition := func(fields string) string { return tiers(`"conditions":[{` + fields + `}]`) }
	for _, c := range []struct{ fields, want string }{
		{flat + `"modelName":null`, "modelName: must be 1 to"},
		{flat + `"modelName":4`, "modelName: expected string, received number"},
		{flat + `"matchPattern":"("`, "matchPattern: is not a valid"},
		{flat + `"matchPattern":"a(?!b)"`, "matchPattern: uses the look-around"},
		{flat + `"matchPattern":"(a)\\1"`, "matchPattern: uses the back-reference"},
		{
			flat + `"matchPattern":"` + strings.Repeat("a{999}", 9) + `"`,
			"matchPattern: makes the model's patterns too complex",
		},
		{flat + `"unit":null`, "unit: is required"},
		{flat + `"unit":"WORDS"`, "unit: must be one of"},
		{flat + `"startDate":"soon"`, "startDate:"},
		{flat + `"tokenizerId":"llama"`, "tokenizerId:"},
		{flat + `"tokenizerConfig":"` + strings.Repeat("x", maxModelBytes) + `"`, "the model is larger than 64 KB"},
		{flat + `"totalPrice":1`, "totalPrice: cannot be combined"},
		{`"outputPrice":-1`, "outputPrice: must not be negative"},
		{`"pricingTiers":[]`, "pricingTiers: is required"},
		{flat + tiers(`"x":1`), "pricingTiers: cannot be combined"},
		{`"pricingTiers":[{"name":"a","priority":0,"prices":{"a":1}}]`, "pricingTiers: exactly one"},
		{
			`"pricingTiers":[{"name":"a","priority":1,"isDefault":true,"prices":{"a":1}}]`,
			"pricingTiers[0].priority: must be 0",
		},
		{tiers(`"isDefault":true,"priority":0`), second + "conditions: the default"},
		{tiers(`"isDefault":true,"priority":0,"conditions":[]`), second + "isDefault:"},
		{tiers(`"name":" "`), second + "name: must be 1 to 100"},
		{tiers(`"name":"Base"`), second + "name: must be unique"},
		{tiers(`"priority":0`), second + "priority: must be unique"},
		{tiers(`"priority":1000`), second + "priority: must be a whole"},
		{tiers(`"priority":1.5`), second + "priority: must be a whole"},
		{tiers(`"priority":null`), second + "priority: expected number"},
		{tiers(`"conditions":[]`), second + "conditions: a tier that"},
		{tiers(`"prices":{}`), second + "prices: needs at least one"},
		{tiers(`"prices":{"output":1}`), second + "prices: every tier"},
		{
			condition(`"usageDetailPattern":"","operator":"gt","value":1`),
			second + "conditions[0].usageDetailPattern: must be 1 to 200",
		},
		{
			condition(`"usageDetailPattern":"(a+)+$","operator":"gt","value":1`),
			second + "conditions[0].usageDetailPattern: must not nest",
		},
		{condition(`"usageDetailPattern":"a","operator":"in","value":1`), second + "conditions[0].operator:"},
		{condition(`"usageDetailPattern":"a","operator":"gt","value":-1`), second + "conditions[0].value:"},
		{condition(`"usageDetailPattern":"a","operator":"gt","value":1e999`), second + "conditions[0].value:"},
		{condition(`"source":"tags","key":"k","values":["v"]`), second + "conditions[0].source:"},
		{condition(`"source":"metadata","values":["v"]`), second + "conditions[0].key:"},
		{condition(`"source":"metadata","key":"k","values":[""]`), second + "conditions[0].values:"},
	} {
		if _, err := create(t, c.fields); err == nil || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%.300s: got %v, want %s", c.fields, err, c.want)
		}
	}
}

func TestPatternFlavours(t *testing.T) {
	for _, c := range []struct{ pattern, match, miss string }{
		{`(?i)^(acme\/)?Größe\-1$`, "ACME/GRÖßE-1", "größe-12"},
		{`abc`, "xabcx", "ABC"},
		{`\mfast\M`, "a fast one", "breakfast"},
		{`[[:<:]]v[[:digit:]]+\Z`, "m-v12", "mv12"},
		{`***=a.b`, "a.b", "axb"},
		{`***:(?iq)a+`, "A+", "aa"},
		{"(?ix) ^a [ ] b # note (\n c$", "A bc", "abc"},
		{`^a(?#note)b$`, "ab", "a"},
		{`/^gpt-x$/i`, "GPT-X", "gpt-xl"},
		{`/models/`, "a/models/b", "models"},
		{`^caf\u00e9[\u0041-\u{43}]\é$`, "caféBé", "caféDé"},
		{`^(?<family>a)[(?!]\(?=$`, "a!=", "ab="},
		{`^a\\1$`, `a\1`, "aa"},
	} {
		re, err := compilePattern(c.pattern, true)
		if err != nil || !re.MatchString(c.match) || re.MatchString(c.miss) {
			t.Errorf("%s became %v, %v", c.pattern, re, err)
		}
	}
}

func FuzzPattern(f *testing.F) {
	f.Add(`(?ix)^a\m[[:alpha:]\u00e9]{2,3} #x`)
	f.Fuzz(func(t *testing.T, pattern string) {
		_, parseErr := parsePattern(pattern)
		if _, err := compilePattern(pattern, true); (err == nil) != (parseErr == nil) {
			t.Errorf("parsing gives %v, and compiling %v", parseErr, err)
		}
	})
}
