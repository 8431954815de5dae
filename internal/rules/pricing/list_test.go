package pricing

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

const langfuseList = `[{"id":"m1","modelName":"gpt-5-tiny","matchPattern":"(?i)^tiny$",
	"updatedAt":"2026-01-02T00:00:00.000Z",
	"tokenizerId":"openai","tokenizerConfig":{"tokenizerModel":"gpt-4"},"pricingTiers":[
	{"id":"m1_tier_default","name":"Standard","isDefault":true,"priority":0,"conditions":[],"prices":{"input":1.5e-7}},
	{"id":"t2","name":"Very long","priority":4,"prices":{"input":3e-7,"output":3e-7},
	"conditions":[{"usageDetailPattern":"in put","operator":"gt","value":9,"caseSensitive":true}]}]}]`

const sameAsFile = `# a comment
model gpt-5-tiny
  id m1
  match (?i)^tiny$
  updated 2026-01-02
  tokenizer openai {"tokenizerModel": "gpt-4o"}
  PRICE	0.15  input
  tier 4 Very long
    id t2
    when cased-usage gt 9 in put
    price .3 input output
`

func TestBothFormatsReadAlike(t *testing.T) {
	want := list(t, langfuseList)
	for _, file := range []string{
		sameAsFile, "\uFEFF" + strings.ReplaceAll(sameAsFile, "\n", "\r\n"), "\uFEFF\n" + langfuseList,
		string(FormatList(want)),
	} {
		if got := list(t, file); !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v\nwant %+v", file, got, want)
		}
	}
}

func TestListErrors(t *testing.T) {
	for file, want := range map[string]string{
		"":                    "no models",
		"model \xe9":          "not UTF-8",
		`{"data":[]}`:         "must be an array",
		`[{"modelName":"m"}]`: `model 1 ("m"): id: is required`,
		strings.Replace(langfuseList, "1.5e-7", `"free"`,
			1): `model 1 ("gpt-5-tiny"): pricingTiers[0].prices.input: expected number`,
	} {
		if _, err := ParseList([]byte(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", file, err, want)
		}
	}
}

func FuzzParseList(f *testing.F) {
	for _, seed := range []string{sameAsFile, langfuseList, testPrices} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		models, _ := ParseList(data)
		for _, m := range models {
			if c := compile(&m); c.pattern == nil || c.fallback == nil {
				t.Errorf("%+v was accepted but does not compile", m)
			}
			if _, err := json.Marshal(m.API()); err != nil {
				t.Error(err)
			}
		}
	})
}
