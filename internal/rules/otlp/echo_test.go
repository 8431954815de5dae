//go:build !quick

package otlp

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"os/exec"
	"testing"

	common "go.opentelemetry.io/proto/otlp/common/v1"
	"google.golang.org/protobuf/encoding/protojson"
)

func TestValuesSurviveJavaScriptAndPython(t *testing.T) {
	r := rand.New(rand.NewPCG(8, 1))
	var exports []*Export
	for len(exports) < 60 {
		if data := randomRequest(r); len(split(data).Traces) > 0 {
			exports = append(exports, split(data), must(SplitJSON(must(protojson.Marshal(data)), roomy)))
		}
	}
	exact := len(exports)
	odd := newSpan(1, 1, kv("", str("\x00\u2028😀")), kv("unset", nil), kv("empty", &common.AnyValue{}),
		kv("none", array()))
	for i, f := range []float64{math.NaN(), math.Inf(-1), 1, 1e20, 1e21, 5e-324, 1 << 60} {
		odd.Attributes = append(odd.Attributes, kv(fmt.Sprint("f", i), &common.AnyValue{
			Value: &common.AnyValue_DoubleValue{DoubleValue: f},
		}))
	}
	exports = append(exports, split(request(service("web", scoped("", odd)))), must(SplitJSON([]byte(envelope(
		`{"traceId":"Order 7","spanId":"abc","parentSpanId":"0000","startTimeUnixNano":1700000000123999999,
			"endTimeUnixNano":"2026-01-02T03:04:05Z",
		"attributes":[{"key":"a","value":{"intValue":9007199254740993}},{"key":"b",
		"value":{"intValue":123456789012345678901234567890}},
		{"key":"c","value":{"doubleValue":1e999}},{"key":"d","value":{"intValue":-9223372036854775808}}]},
		{"traceId":"aa","spanId":"bb","startTimeUnixNano":0,"endTimeUnixNano":"soon"}`)), roomy)))

	var printed [][]byte
	for _, e := range exports {
		printed = append(printed, must(e.JSON(roomy)))
	}
	for _, echo := range [][]string{
		{
			"node", "-e", `for (const line of require("fs").readFileSync(0,` +
				` "utf8").split("\n")) console.log(JSON.stringify(JSON.parse(line)))`,
		},
		{
			"python3", "-c",
			"import json, sys\nfor line in sys.stdin.buffer: print(json.dumps(json.loads(line), sort_keys=True))",
		},
	} {
		t.Run(echo[0], func(t *testing.T) {
			cmd := exec.Command(echo[0], echo[1:]...)
			cmd.Stdin = bytes.NewReader(bytes.Join(printed, []byte("\n")))
			replies := bytes.Split(must(cmd.Output()), []byte("\n"))
			for i, e := range exports {
				got := must(e.Revise(replies[i], roomy))
				if describe(got) != describe(e) || (i < exact && !samePayloads(got, e)) {
					t.Fatalf("%s came back as\n%s\nwant\n%s", printed[i], describe(got), describe(e))
				}
			}
		})
	}
}
