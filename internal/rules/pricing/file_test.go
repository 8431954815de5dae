package pricing

import (
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const cleanFile = `model house
match (?i)^house$
tokenizer openai {"tokenizerModel":"gpt-4o"}
hours 22:00-06:00 sat
price 0.4 input output
tier 1 Long
when usage gt 128000 ^input
when model_parameters service_tier in flex batch
price 2 input
`

func TestFileAsPeopleTypeIt(t *testing.T) {
	want := list(t, cleanFile)
	for clean, spellings := range map[string][]string{
		"model house": {`model "house"`, "Model: house", "model = house # ours", "// ours\nmodel house"},
		"match (?i)^house$": {
			`match "(?i)^house$"`, "match '(?i)^house$'", "match “(?i)^house$”", "match `(?i)^house$` # exact",
		},
		`"gpt-4o"}`: {"“gpt-4o”}"},
		"price 0.4 input output": {
			"price 0.4 input, output", "price 0.4 input,output,", "price 0.4 Input OUTPUT",
			"price 0.4 input and output",
			"price $0.40 input output", "price 0.40$ input output", "price USD 0.4 input; output",
			"price 0,4 input output",
			"price 0,400 input, output", "price input output 0.4", "price input, output: $0.40",
			"price input=0.4\nprice output = .4",
			"price 0.4 input output # cheap", "price 0.4 input output // cheap", `price 0.4 "input" ‘output’`,
			"price 0.4\u00a0input\u00a0output",
			"price $0.40/1M input output",
			"price 0.4 per million tokens input output",
			"price 0.0004 per 1k input output", "price 4e-7 per token input output", "price input output $0.40 / MTok",
		},
		"gt 128000 ^input": {"> 128,000 ^input", "gt 128k '^input'", "GT 128_000 ^input # long", "gt 128.000 ^input"},
		"in flex batch":    {"in flex, batch", `in ["flex", "batch"]`, "= flex batch"},
		"\n":               {"\r\n", "\r", " \t\n\n"},
	} {
		for _, spelling := range spellings {
			file := []byte(strings.ReplaceAll(cleanFile, clean, spelling))
			got, err := ParseList(file)
			if err != nil || CheckScale(file) != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%q: got %+v, %v", spelling, got, err)
			}
		}
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(cleanFile)
	if !reflect.DeepEqual(list(t, utf16), want) {
		t.Error("UTF-16 reads differently")
	}
}

func TestFileIsRefusedByLine(t *testing.T) {
	const head = "model m\nmatch ^m$\n"
	const priced = head + "price 1 input\n"
	for file, want := range map[string]string{
		"price 1 input":                      "line 1: a price file starts",
		"\nmodel m\nprice 1 input":           `line 2: model "m": needs a "match" line`,
		head:                                 `line 1: model "m": needs a "price" line`,
		"model m\nmatch gpt-4*":              "line 2: model \"m\": match: is a regular expression, in which *",
		"model m\nmatch (\nprice 1 input":    "line 2: model \"m\": match: is not a valid regular expression",
		head + "price 1 outpu":               `line 3: model "m": price: "outpu" looks like a slip for "output"`,
		head + "price 1 inptu":               `slip for "input"`,
		head + "price 1 input_cahced_tokens": `slip for "input_cached_tokens"`,
		head + "price 1,500 input":           "1,500 is ambiguous",
		head + "price 1,500.5 input":         "must be a number",
		head + "price -1 input":              "not negative",
		head + "price €1 input":              "US dollars",
		head + "price 1 EUR input":           `"EUR" does not look like a usage key`,
		head + "price 1 input 2 output":      `"2" does not look like a usage key`,
		head + "price 1 500 input":           `"500" does not look like a usage key`,
		head + "price input 1 output 2":      `price: must be "price DOLLARS KEY…"`,
		head + "price 1 per hour input":      "not per hour",
		head + "price 1":                     `price: must be "price DOLLARS KEY…"`,
		head + "price 1 input Input":         `"input" has a price already`,
		head +
			"price 0.0000004 input": `line 3: price: 0.0000004 is very little for a million units; write 0.4,`,
		head + "cost 1 input":                 "cost: is not a keyword",
		head + "start 03/01/2026":             "start: not an ISO 8601 time",
		head + "hours 9-5":                    "hours: must be two times",
		priced + "unit words":                 `line 4: model "m": unit: must be one of`,
		priced + "when usage gt 1 input":      `line 4: model "m": when: must follow a line "tier`,
		priced + "tier Long":                  "tier: must be",
		priced + "tier 1 Long\nprice 2 input": `line 4: model "m": tier: conditions:`,
		priced + priced:                       `line 4: model "m": id: an earlier model has the same`,

		priced + "tier 1 L\nwhen usage gt 128 000 input": "line 5: model \"m\": when: must have its number without",

		priced + "tier 1 L\nwhen usage gt 1 a\n" +
			"when usage over 1 a\nprice 2 input": `line 6: model "m": when: operator: must be one of`,
	} {
		_, err := ParseList([]byte(file))
		if err == nil {
			err = CheckScale([]byte(file))
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", file, err, want)
		}
	}
}

// Earlier releases stored models with any keys and prices, and their export must import again.
func TestUnusualModelsReadBack(t *testing.T) {
	want := list(t, `[{"id":"m","modelName":"take #2","matchPattern":"^m #2$","pricingTiers":[
		{"name":"Standard","isDefault":true,"priority":0,"prices":{"Input":1e-13,"outpu":1,"input,":2,"a b":2,"per":3}},
		{"name":"Gold","priority":1,"prices":{"input":1},"conditions":[{"source":"metadata","key":"k","values":["a, b",
		"2"]}]}]}]`)
	file := FormatList(want)
	if got := list(t, string(file)); !reflect.DeepEqual(got, want) || CheckScale(file) != nil {
		t.Errorf("%s reads back as %+v", file, got)
	}
}

func TestCreateReadsWhatWasMeant(t *testing.T) {
	const prices = `"pricingTiers":[{"name":"a","isDefault":true,"priority":0,"prices":`
	want := reply(t, prices+`{"input":1,"Custom":2}}]`)
	if got := reply(t, `"matchPattern":" \"^mine$\" ",`+prices+`{"Input ":1,"Custom":2}}]`); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	for fields, want := range map[string]string{
		`"inputPrice":1,"output_price":2`:        "output_price: is not a field, and looks like a slip for outputPrice",
		`"inputPrice":1,"outpuPrice":2`:          "outpuPrice: is not a field",
		`"inputPrice":"$0.40"`:                   "inputPrice: expected number",
		`"inputPrice":1,"matchPattern":"gpt-4*"`: "matchPattern: is a regular expression",
		prices + `{"outpu":1}}]`:                 `pricingTiers[0].prices: "outpu" looks like a slip`,
		prices + `{"input, output":1}}]`:         `pricingTiers[0].prices: "input, output" is more than one`,
		prices + `{"input":1,"INPUT":2}}]`:       `pricingTiers[0].prices: "input" has a price already`,
	} {
		if _, err := create(t, fields); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", fields, err, want)
		}
	}
}

func FuzzPriceLine(f *testing.F) {
	f.Add(`$0,40 / 1M tokens Input, "a b"`)
	f.Add("input output = 4e-7 per token")
	f.Fuzz(func(t *testing.T, text string) {
		line, err := parsePriceLine(text)
		if err == nil && (line.price.Negative() || len(line.keys) == 0) {
			t.Errorf("%q gives %+v", text, line)
		}
	})
}
