package otlp

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
)

func exportWithAttribute(key, value string) []byte {
	return fmt.Appendf(nil, `{"resourceSpans":[{"scopeSpans":[{"spans":[{"traceId":"aa","spanId":"bb",`+
		`"attributes":[{"key":%q,"value":%s}]}]}]}]}`, key, value)
}

func TestASpanWeighsWhatItsEntriesCost(t *testing.T) {
	const count, heavy = 5000, 5000 * 80
	var members []string
	for i := range count {
		members = append(members, fmt.Sprintf(`"%x":0`, i))
	}
	keys := fmt.Sprintf(`{"stringValue":%q}`, "{"+strings.Join(members, ",")+"}")
	list := `{"stringValue":"[` + strings.Repeat("0,", count) + `0]"}`
	pairs := `{"kvlistValue":{"values":[` + strings.Repeat(`{"key":"k"},`, count) + `{"key":"k"}]}}`
	for _, test := range []struct {
		key, value string
		isHeavy    bool
	}{
		{"langfuse.observation.input", keys, false},
		{"langfuse.observation.metadata", keys, true},
		{"langfuse.observation.metadata", list, true},
		{"langfuse.observation.metadata.list", list, false},
		{"langfuse.trace.tags", list, true},
		{"anything", pairs, true},
	} {
		export, err := SplitJSON(exportWithAttribute(test.key, test.value), 1<<20)
		if err != nil {
			t.Fatal(err)
		}
		for _, weight := range export.Traces[0].Pieces(1 << 20) {
			if (weight >= heavy) != test.isHeavy {
				t.Errorf("%s with %.20s weighs %d", test.key, test.value, weight)
			}
		}
	}
}

func TestALongArrayReadsLikeAShortOne(t *testing.T) {
	const item = `{"kvlistValue":{"values":[{"key":"a","value":{"doubleValue":1.5}}]}},{"stringValue":"\n"},{}`
	array := `{"arrayValue":{"values":[` + strings.Repeat(item+",", longArray) + item + `]}}`
	export, err := SplitJSON(exportWithAttribute("list", array), 1<<20)
	if err != nil {
		t.Fatal(err)
	}
	spans, err := Decode(export.Traces[0].Payload)
	if err != nil {
		t.Fatal(err)
	}
	list := spans[0].Attributes.Get("list")
	want := "[" + strings.Repeat(`{"a":1.5},"\n",null,`, longArray) + `{"a":1.5},"\n",null]`
	if list.JSON() != want || list.Items()[3].Get("a").Text() != "1.5" {
		t.Errorf("got %.80s", list.JSON())
	}
}

func TestASplitEndsWhenItsMemoryIsRefused(t *testing.T) {
	body := exportWithAttribute("k", `{"stringValue":"text"}`)
	errFull := errors.New("full")
	for allowed := 0; ; allowed++ {
		holds := 0
		hold := func(int) error {
			if holds++; holds > allowed {
				return errFull
			}
			return nil
		}
		export, err := Split(Request{Signal: Traces, Body: body, AsJSON: true, MaxBytes: 1 << 20, Hold: hold})
		if holds <= allowed {
			if err != nil || !bytes.Contains(export.Traces[0].Payload, []byte("text")) {
				t.Errorf("with enough memory: %v", err)
			}
			return
		}
		if !errors.Is(err, errFull) {
			t.Errorf("after %d holds: %v", allowed, err)
		}
	}
}
