package otlp

import (
	"encoding/json"
	"testing"
)

func FuzzExportsAsJSON(f *testing.F) {
	export, err := SplitJSON([]byte(`{"resourceSpans": [{"scopeSpans": [{"spans": [
		{"traceId": "0a", "spanId": "x", "status": {"code": 2},
		"attributes": [{"key": "d", "value": {"doubleValue": "NaN"}}]},
		{"traceId": "0a", "spanId": "0b"}]}]}]}`), 1<<20)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(export.Traces[0].Payload)
	f.Fuzz(func(t *testing.T, payload []byte) {
		spans, _ := Decode(payload)
		for _, signal := range []Signal{Traces, Logs} {
			exports, err := ExportsAsJSON(payload, signal, "")
			if err == nil && len(exports) != len(spans) {
				t.Fatalf("%d exports for %d spans", len(exports), len(spans))
			}
			for _, export := range exports {
				if !json.Valid(export) {
					t.Errorf("not JSON: %s", export)
				}
			}
		}
	})
}
