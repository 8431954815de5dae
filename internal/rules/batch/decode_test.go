package batch

import (
	"fmt"
	"testing"

	"github.com/tracefold/tracefold/internal/base/row"
)

func decodeBody(t *testing.T, eventType, fields string) Event {
	t.Helper()
	return decodeOne(t, accept(t, envelope(eventType, `"id":"o",`+fields), Rules{}).JSON)
}

func TestProvidedUsageAndCosts(t *testing.T) {
	for _, c := range []struct {
		fields, usage, costs string
		adjusted             row.Adjustments
	}{
		{`"usage":{"input":0,"output":8,"total":0}`, "[{input 0} {output 8} {total 8}]", "[]", 0},
		{`"usage":{"input":3,"output":8,"total":20}`, "[{input 3} {output 8} {total 20}]", "[]", 0},
		{`"usage":{"input":3,"output":-8,"total":-5}`, "[{input 3} {total 3}]", "[]", row.UsageDropped},
		{`"usage":{"total":0,"input":null,"unit":"IMAGES"}`, "[]", "[]", 0},
		{`"usage":{"completionTokens":4,"input":9,"outputCost":2e-12}`, "[{output 4} {total 4}]", "[{output 2}]", 0},
		{
			`"usage":{"input":3,"output":1},"usageDetails":{"audio":2,"output":6}`, "[{input 3} {output 6} {audio 2}]",
			"[]", 0,
		},
		{`"usage":{"input":3},"usageDetails":{"audio":0.5}`, "[{input 3} {total 3}]", "[]", row.UsageFractionDropped},
		{
			`"usage":{"input":1e30,"output":1}`,
			"[{input 18446744073709551615} {output 1} {total 18446744073709551615}]", "[]", row.UsageClamped,
		},
		{
			`"usage":{"inputCost":"1e-12","totalCost":-3e-12},"costDetails":{"input":5e-12,"web":0}`, "[]",
			"[{input 5} {total -3} {web 0}]", 0,
		},
		{`"usage":{"inputCost":"n/a"}`, "[]", "[]", row.CostDropped},
	} {
		e := decodeBody(t, "embedding-create", c.fields)
		if o := e.Observation; fmt.Sprint(o.Usage) != c.usage || fmt.Sprint(o.Costs) != c.costs ||
			e.Adjusted != c.adjusted {
			t.Errorf("%s: got %v and %v with adjustments %b", c.fields, o.Usage, o.Costs, e.Adjusted)
		}
	}
}

func TestEachTypeReadsOnlyItsFields(t *testing.T) {
	const fields = `"type":"EVENT","environment":"qa","endTime":"2026-05-01T12:00Z","model":"m","usage":{"input":1},` +
		`"promptName":"p","promptVersion":2`
	for eventType, want := range map[string]string{
		"event-create":       "EVENT qa end=false model= usage=0 prompt=",
		"span-create":        "SPAN qa end=true model= usage=0 prompt=",
		"span-update":        " qa end=true model= usage=0 prompt=",
		"guardrail-create":   "GUARDRAIL qa end=true model=m usage=2 prompt=p",
		"observation-update": "EVENT  end=true model=m usage=2 prompt=",
	} {
		e := decodeBody(t, eventType, fields)
		o := e.Observation
		got := fmt.Sprintf("%s %s end=%v model=%s usage=%d prompt=%s", o.Type, e.Environment, o.EndTime != nil,
			o.Model.Str(), len(o.Usage), o.PromptName)
		if got != want {
			t.Errorf("%s: got %q, want %q", eventType, got, want)
		}
	}
}

func TestValuesBeyondTheirColumnsAreCounted(t *testing.T) {
	e := decodeBody(t, "generation-create",
		`"environment":"a b","startTime":"0001-01-01T00:00Z","promptName":"p","promptVersion":65536`)
	if o := e.Observation; e.Adjusted != row.EnvironmentDefaulted|row.TimeClamped|row.NumberDropped ||
		*o.StartTime != row.MinTime || o.PromptVersion != nil {
		t.Errorf("got %+v with adjustments %b", o, e.Adjusted)
	}
}

func TestMetadataThatIsNoObject(t *testing.T) {
	for sent, want := range map[string]string{
		`"x"`: `{"metadata":"x"}`, `[]`: `{"metadata":[]}`, `false`: "", `""`: "", `null`: "",
	} {
		if got := decodeBody(t, "trace-create", `"metadata":`+sent).Metadata.Text(); got != want {
			t.Errorf("%s: got %s, want %s", sent, got, want)
		}
	}
}

func TestDecodeRefusesWhatWasNotAccepted(t *testing.T) {
	for _, payload := range []string{``, `{}`, `[{"type":"x"}]`, `[{"type":"trace-create"}]`, "\x00\x00"} {
		if _, err := Decode([]byte(payload)); err == nil {
			t.Errorf("%q gave no error", payload)
		}
	}
}
