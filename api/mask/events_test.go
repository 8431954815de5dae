package mask

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/rules/batch"
)

func eventOf(kind, body string) string {
	return `{"id":"e","type":"` + kind + `","timestamp":"2026-01-02T03:04:05Z","body":` + body + `}`
}

// fullEvents have every field, and $ in each that takes text.
var fullEvents = []string{
	eventOf("trace-create", `{"id":"t","timestamp":"2026-01-02T03:04:05Z","public":true,"name":"$","userId":"$",
		"sessionId":"$","release":"$",
		"version":"$","environment":"$","tags":["$","b"],"input":"{\"q\": \"$\"}","output":[9223372036854775809,"$"],
		"metadata":{"$":1,"n":null,"s":"12","a.b":{"c":"$"},"":false,"f":0.1234567890123456}}`),
	eventOf("generation-create",
		`{"id":"g","traceId":"t","parentObservationId":"p","level":"ERROR","startTime":"2026-01-02T03:04:05Z",
		"endTime":"2026-01-02T03:04:06Z","completionStartTime":null,"promptVersion":2,"name":"$",
		"statusMessage":"$","version":"$","environment":"$",
		"input":0,"output":"","metadata":["$"],"model":"$","modelParameters":{"stop":["$"]},"usage":{"input":1,
		"note":"$"},
		"usageDetails":{"$":2},"costDetails":{"$":0.5},"promptName":"$"}`),
	eventOf("observation-update", `{"id":"o","type":"SPAN","name":null,"input":"null","metadata":{}}`),
	eventOf("score-create", `{"id":"s","queueId":"q","dataType":"TEXT","source":"API","name":"$","sessionId":"$",
		"environment":"$",
		"comment":"$","value":"$","metadata":"$"}`),
	eventOf("score-create", `{"traceId":"t","observationId":"g","executionTraceId":"x","name":"n","value":0.25}`),
}

func filled(events []string, text string) (out []string) {
	for _, event := range events {
		out = append(out, strings.ReplaceAll(event, "$", text))
	}
	return out
}

// wantMasked compares the text that would be stored. An empty string is an event that was dropped.
func wantMasked(t *testing.T, m watched, events, want []string) {
	t.Helper()
	var accepted []batch.Accepted
	for _, event := range events {
		accepted = append(accepted, must(batch.Accept(must(jsonv.Parse(event)), batch.Rules{})))
	}
	for i, event := range must(m.Events(t.Context(), newRequest(), accepted)) {
		got := ""
		if event.Present() {
			got = event.Source()
		}
		if diff := cmp.Diff(jsonv.NewString(want[i]).Parsed().Text(), got); diff != "" {
			t.Errorf("event %d (-want +got):\n%s", i, diff)
		}
	}
}

func TestEveryTextIsMaskedAndAllElseIsKept(t *testing.T) {
	sent := filled(fullEvents, "ann@shop.example")
	wantMasked(t, calling(t, echo), sent, sent)
	var withAliases []string
	for _, event := range fullEvents {
		withAliases = append(withAliases, strings.ReplaceAll(event, `Id":"$"`, `Id":"alias-16"`))
	}
	callback := calling(t, replacing("ann@shop.example", marker))
	wantMasked(t, callback, sent, filled(withAliases, marker))
	wantMasked(t, newMasker(nil, usualRules), sent, filled(withAliases, marker))
	callback.callback.KeepIDs = true
	wantMasked(t, callback, sent, filled(fullEvents, marker))
}

func TestWhatIsNotShownIsNotStored(t *testing.T) {
	wantMasked(t, calling(t, echo), []string{
		`{"metadata":"hunter2","x":"hunter2",` + eventOf("trace-create",
			`{"externalId":"hunter2","traceId":"hunter2","input":"hunter2","input":{"a":"hunter2","a":1}}`)[1:],
		eventOf("event-create",
			`{"id":"e","endTime":"hunter2","type":"hunter2","promptVersion":"hunter2","other":"hunter2"}`),
	}, []string{eventOf("trace-create", `{"input":{"a":1}}`), eventOf("event-create", `{"id":"e"}`)})
}

func TestCallbackRemovesFieldsAndDropsEvents(t *testing.T) {
	removed := regexp.MustCompile(`,\{"key":"langfuse\.observation\.(input|metadata\.email|prompt\.name)",` +
		`"value":\{[^}]*\}\}|` +
		`"name":"private",|,\{"traceId":"\w+","spanId":"\w+","name":"unwanted".*?"status":\{\}\}`)
	m := calling(t, func(w http.ResponseWriter, r *http.Request, body string) {
		replacing(`{"stringValue":"[1]"}`, `{"stringValue":"hidden"}`)(w, r, removed.ReplaceAllString(body, ""))
	})
	wantMasked(t, m, []string{
		eventOf("generation-create",
			`{"id":"a","name":"private","input":"x","output":[1],"metadata":{"email":"x","n":1},"promptName":"p",`+
				`"promptVersion":1}`),
		eventOf("span-create", `{"id":"b","name":"unwanted"}`),
		eventOf("span-create", `{"id":"c"}`),
	}, []string{
		eventOf("generation-create", `{"id":"a","output":"hidden","metadata":{"n":1}}`), "",
		eventOf("span-create", `{"id":"c"}`),
	})
}

func TestNamesApplyToTheFieldsOfEvents(t *testing.T) {
	wantMasked(t, newMasker(nil, must(ParseRules("name user.id\nname tags\nname password"))),
		[]string{
			eventOf("trace-create",
				`{"userId":"ann","tags":["a","b"],"input":[{"password":1}],"metadata":{"Password":{"a":1}}}`),
		},
		filled([]string{
			eventOf("trace-create",
				`{"userId":"alias-3","tags":["$"],"input":[{"password":"$"}],"metadata":{"Password":"$"}}`),
		}, marker))
}

func TestANameCanBeAFieldOfTheBatchAPI(t *testing.T) {
	rules := must(ParseRules("name userId\nname session_id\nname comment\nname promptName"))
	wantMasked(t, newMasker(nil, rules), []string{
		eventOf("trace-create", `{"id":"t","userId":"ann","sessionId":"chat","input":"kept"}`),
		eventOf("generation-create", `{"id":"g","traceId":"t","input":"kept","promptName":"ann","promptVersion":1}`),
		eventOf("score-create", `{"id":"s","name":"n","sessionId":"chat","comment":"ann","value":1}`),
	}, []string{
		eventOf("trace-create", `{"id":"t","userId":"alias-3","sessionId":"alias-4","input":"kept"}`),
		eventOf("generation-create",
			`{"id":"g","traceId":"t","promptVersion":1,"input":"kept","promptName":"[REDACTED]"}`),
		eventOf("score-create", `{"id":"s","name":"n","sessionId":"alias-4","comment":"[REDACTED]","value":1}`),
	})
}
