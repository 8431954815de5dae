//go:build !quick

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tracefold/tracefold/internal/ops/replay"
)

func (c *tenant) rawEvents(args ...string) replay.Found {
	c.t.Helper()
	return printed[replay.Found](c, append([]string{"raw", "--project", c.project.ID}, args...)...)
}

// wantRaw checks that a row has one event for each phrase, in that order.
func (c *tenant) wantRaw(args string, phrases ...string) replay.Found {
	c.t.Helper()
	found := c.rawEvents(strings.Fields(args)...)
	if len(found.Events) != len(phrases) || len(found.Warnings) > 0 {
		c.t.Fatalf("raw %s finds %d events, want %d: %q", args, len(found.Events), len(phrases), found.Warnings)
	}
	for i, e := range found.Events {
		wantPhrases(c.t, string(e.JSON), phrases[i])
	}
	if !slices.IsSortedFunc(found.Events, func(a, b replay.Event) int { return a.Arrival.Compare(b.Arrival) }) {
		c.t.Errorf("raw %s is not in order of arrival", args)
	}
	return found
}

func TestRawPrintsOnlyAnEntitysOwnEvents(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		c.tenant(t).sendEvents(event("trace-create", 0, obj{"id": "order", "name": "another tenant's"}))
		c.sendEvents(event("span-create", 0, obj{"id": "stray", "name": "without a trace"}))
		c.sendSpans(span{trace: traceID(2), id: spanID(1), name: "namesake"})
		c.sendHistory()
		// A replay repeats every pointer.
		c.Run(t, c.replayArgs("1h", "now")...)

		c.wantRaw("order", `"x"`, "ada")
		c.wantRaw("t-order --trace-id order", `"x"`, "ada")
		c.wantRaw("ask --kind span", "question", "answer")
		c.wantRaw("grade", `"value": 1`, `"value": 2`)
		c.wantRaw(traceID(1), "first copy", "second copy", "root")
		c.wantRaw(spanID(1)+" --trace-id "+traceID(2), "namesake")
		found := c.wantRaw(strings.ToUpper(spanID(2)), "first copy", "second copy")
		if text := string(found.Events[1].JSON); strings.Contains(text, "root") {
			t.Errorf("a span comes with its sibling: %s", text)
		}
		c.wantRows("SELECT blob_storage_file_path FROM events_full WHERE $mine AND name = 'second copy'",
			found.Events[1].Object)
		if implied := c.wantRaw("stray --kind trace", "trace-create"); !implied.Events[0].Implied {
			t.Error("the trace that the API made is not marked")
		}
		wantPhrases(t, c.Run(t, "raw", "--project", c.project.ID, "ask"),
			"# 20", "tracefold/events/", `"input": "question"`)

		c.wantComplaint("give the kind", "raw", "--project", c.project.ID, "stray")
		c.wantComplaint("give the trace id", "raw", "--project", c.project.ID, spanID(1))
		c.wantComplaint("nothing is stored", "raw", "--project", c.project.ID, "it's absent")
		c.deleteOwnEvents()
		c.wantComplaint("is missing", "raw", "--project", c.project.ID, "order")
	})
}

func TestRawPrintsASpanAsItWasSent(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		request := func(spans string) []byte {
			return fmt.Appendf(nil, `{"resourceSpans": [{
				"resource": {"attributes": [{"key": "service.name", "value": {"stringValue": "shop"}}]},
				"scopeSpans": [{"scope": {"name": "till", "version": "2"}, "schemaUrl": "urn:schema", "spans": [%s]}]
			}]}`, spans)
		}
		own := fmt.Sprintf(`{"traceId": %q, "spanId": "Not-Hex", "name": "é<>", "kind": 3,
			"startTimeUnixNano": "%d", "endTimeUnixNano": %q,
			"attributes": [{"key": "n", "value": {"intValue": "-9007199254740993"}},
				{"key": "d", "value": {"doubleValue": 0.5}},
				{"key": "l", "value": {"arrayValue": {"values": [{"boolValue": true}, {"bytesValue": "AQI="}]}}}],
			"events": [{"name": "retry", "timeUnixNano": "5"}], "links": [{"traceId": %q, "spanId": %q}],
			"status": {"code": 2, "message": "no"}}`,
			traceID(1), noon.UnixNano(), iso(0), traceID(2), spanID(2))
		sibling := fmt.Sprintf(`{"traceId": %q, "spanId": %q}`, traceID(1), spanID(1))
		c.do(http.MethodPost, tracesPath, request(sibling+","+own)).expect(http.StatusOK)
		c.settle(t)
		var want, got any
		noError(t, json.Unmarshal(request(own), &want))
		noError(t, json.Unmarshal(c.wantRaw("Not-Hex", "retry").Events[0].JSON, &got))
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("-sent +printed:\n%s", diff)
		}
	})
}
