//go:build !quick

package e2e

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	trace "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/tracefold/tracefold/testenv"
)

const (
	// plantedWord is what the search looks for. No escape hides it, whereas plantedSecret is also sent with one.
	plantedWord   = "zq7plant"
	plantedSecret = plantedWord + "@shop.example"
	maskingRules  = "\uFEFF# addresses\r\npattern \\w+@shop\\.example\r\n\r\nname Password\r\n"
)

var dualWrites = []string{"--write-mode", "dual", "--otel-behaviour", "dual_write"}

func rulesFlags(t *testing.T) []string {
	return []string{"--masking-rules", testenv.WriteFile(t, filepath.Join(t.TempDir(), "rules"), maskingRules)}
}

// maskingService is a callback whose way of editing the body can be changed.
type maskingService struct {
	flags []string
	edit  atomic.Pointer[strings.Replacer]
	calls atomic.Int32
}

func startMaskingService(t *testing.T) *maskingService {
	s := new(maskingService)
	s.edit.Store(strings.NewReplacer(plantedSecret, "[REDACTED]", plantedWord+`\\u0040shop.example`, "[REDACTED]"))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.calls.Add(1)
		if _, password, _ := r.BasicAuth(); password != plantedWord || r.Header.Get("X-Tenant") != plantedWord ||
			r.Header.Get("X-Langfuse-Org-Id") == "" || r.Header.Get("X-Langfuse-Project-Id") == "" {
			t.Errorf("the callback got the headers %v", r.Header)
		}
		body, _ := io.ReadAll(r.Body)
		_, _ = s.edit.Load().WriteString(w, string(body))
	}))
	t.Cleanup(server.Close)
	s.flags = []string{
		"--masking-callback-url",
		strings.Replace(server.URL, "//", "//ops:"+plantedWord+"@", 1) + "/?key=" + plantedWord,
		"--masking-headers", " x-tenant , x-other", "--masking-timeout-ms", "3000",
	}
	return s
}

func plantedSpan(n int) *trace.TracesData {
	attributes := obj{"note": plantedSecret, plantedSecret: 1, "nested": obj{"list": []string{plantedSecret}}}
	data := export{
		resource: attributes,
		scope:    plantedSecret,
		spans: []span{{trace: traceID(n), id: spanID(n), name: plantedSecret, attributes: obj{
			"langfuse.observation.input":       "write to " + plantedSecret,
			"langfuse.observation.output":      `{"to":"\n` + plantedWord + `\u0040shop.example"}`,
			"user.id":                          plantedSecret,
			"langfuse.trace.tags":              []string{plantedSecret},
			"langfuse.observation.metadata.to": plantedSecret,
		}}},
	}.message()
	s := data.GetResourceSpans()[0].GetScopeSpans()[0].GetSpans()[0]
	s.Status = &trace.Status{Code: trace.Status_STATUS_CODE_ERROR, Message: plantedSecret}
	s.Events = []*trace.Span_Event{{Name: plantedSecret, Attributes: keyValues(attributes)}}
	s.Links = []*trace.Span_Link{{TraceId: s.GetTraceId(), SpanId: s.GetSpanId(), Attributes: keyValues(attributes)}}
	return data
}

// postMasked sends the header that the callback wants. Any body but bytes goes as JSON.
func (c *tenant) postMasked(path string, body any, headers ...string) answer {
	c.t.Helper()
	return c.do(http.MethodPost, path, body, append([]string{"X-Tenant", plantedWord}, headers...)...)
}

// callMasked exports by gRPC and returns the call's status.
func (c *tenant) callMasked(data *trace.TracesData) string {
	message, err := proto.Marshal(data)
	noError(c.t, err)
	request, err := http.NewRequestWithContext(c.t.Context(), http.MethodPost,
		"http://"+c.grpcAddr+"/opentelemetry.proto.collector.trace.v1.TraceService/Export",
		bytes.NewReader(append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)))
	noError(c.t, err)
	request.Header = http.Header{
		"Authorization": {c.authorization}, "Content-Type": {"application/grpc"}, "X-Tenant": {plantedWord},
	}
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	response, err := transport.RoundTrip(request)
	noError(c.t, err)
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return response.Header.Get("Grpc-Status") + response.Trailer.Get("Grpc-Status")
}

func plantedJSON(t *testing.T, n int) []byte {
	data, err := protojson.Marshal(plantedSpan(n))
	noError(t, err)
	return data
}

func plantedScore(id string) obj {
	return obj{
		"id": id, "traceId": "order", "name": plantedSecret, "value": plantedSecret, "comment": plantedSecret,
		"metadata": obj{"to": plantedSecret}, "unknown": plantedSecret,
	}
}

// plant sends the secret in seven requests, by every protocol, and checks that each row has stored in its place.
func (c *tenant) plant(stored string) {
	c.t.Helper()
	// Under dual writes the header sends the first span the direct way, while the others go through staging.
	for n, headers := range [][]string{{"X-Langfuse-Ingestion-Version", "4"}, nil} {
		data, err := proto.Marshal(plantedSpan(n))
		noError(c.t, err)
		c.postMasked(tracesPath, data, append(headers, "Content-Type", protobufType)...).expect(http.StatusOK)
	}
	c.postMasked(tracesPath, plantedJSON(c.t, 2)).expect(http.StatusOK, "{}")
	if status := c.callMasked(plantedSpan(3)); status != "0" {
		c.t.Fatalf("gRPC status %s", status)
	}
	order := event("trace-create", 0, obj{
		"id":         "order",
		"name":       plantedSecret,
		"userId":     plantedSecret,
		"tags":       []string{plantedSecret},
		"externalId": plantedSecret,
		"input":      obj{plantedSecret: json.RawMessage(`"` + plantedWord + `\u0040shop.example"`)},
		"metadata":   obj{plantedSecret: 1},
	})
	order["metadata"] = plantedSecret
	c.postMasked(ingestionPath, obj{"metadata": plantedSecret, "batch": []obj{
		order,
		event("generation-create", 0, obj{
			"id":              "chat",
			"traceId":         "order",
			"name":            plantedSecret,
			"input":           "write to " + plantedSecret,
			"statusMessage":   plantedSecret,
			"model":           plantedSecret,
			"modelParameters": obj{"user": plantedSecret},
			"usageDetails":    obj{plantedSecret: 3},
			"unknown":         plantedSecret,
		}),
		event("score-create", 0, plantedScore("in batch")),
		event("sdk-log", 0, obj{"log": plantedSecret}),
	}}).expect(http.StatusMultiStatus, `"errors":[]`)
	c.postMasked(scoresPath, plantedScore("alone")).expect(http.StatusOK)
	c.postMasked(scoresPath, []obj{plantedScore("in array")}).expect(http.StatusAccepted)

	c.settle(c.t)
	var spans []string
	for _, id := range []string{spanID(0), spanID(1), spanID(2), spanID(3), "chat"} {
		spans = append(spans, id+"|"+stored+"|write to "+stored+"|"+stored)
	}
	c.awaitRows(`SELECT span_id, name, input, status_message
		FROM events_full FINAL WHERE $mine AND span_id NOT LIKE 't-%'`, spans...)
	c.awaitRows("SELECT count(), any(comment), any(string_value) FROM scores FINAL WHERE $mine", "3|"+stored+"|"+stored)
}

func (c *tenant) wantNoSecret() {
	c.t.Helper()
	if places := c.placesWith(plantedWord); len(places) > 0 {
		c.t.Errorf("the secret is in %q", places)
	}
}

func TestWithoutMaskingTheSearchFindsTheSecret(t *testing.T) {
	t.Parallel()
	inst := startUp(t)
	c := inst.as(t, inst.Project)
	c.plant(plantedSecret)
	wantPlaces(t, c.placesWith(plantedWord), "objects", "files", "topic rows.events_full", "topic rows.scores",
		"topic rows.traces",
		"table events_full", "table events_core", "table traces", "table observations", "table scores")
}

func TestRulesLeaveNoSecret(t *testing.T) {
	t.Parallel()
	inst := startUp(t, append(rulesFlags(t), dualWrites...)...)
	c := inst.as(t, inst.Project)
	c.plant("[REDACTED]")
	c.sendEvents(event("trace-create", 0, obj{"id": "login", "input": obj{"password": plantedWord}}))
	c.settle(t)
	c.wantRows("SELECT input FROM traces WHERE $mine AND id = 'login'", `{"password":"[REDACTED]"}`)
	c.wantNoSecret()
	c.awaitMetric(t, 50, "tracefold_masking_redactions_total")
}

func TestAMaskedUserIsFoundAndDeletedByTheOriginalID(t *testing.T) {
	t.Parallel()
	inst := startUp(t, rulesFlags(t)...)
	c := inst.as(t, inst.Project)
	const ann = "ann@shop.example"
	const bob = "bob@shop.example"
	for n, user := range []string{ann, bob} {
		attributes := obj{"user.id": user, "session.id": "chat of " + user}
		c.sendSpans(span{trace: traceID(n), id: spanID(n), name: "ask", attributes: attributes})
	}
	c.sendEvents(event("trace-create", 0, obj{"id": "order", "userId": ann, "sessionId": "chat of " + ann}))
	c.awaitRows("SELECT count(), uniq(user_id), uniq(session_id) FROM events_core WHERE user_id LIKE 'masked-%'",
		"3|2|2")

	c.read("/traces", "userId", ann).expect(http.StatusOK, traceID(0), `"order"`, `"totalItems":2`)
	c.read("/sessions/chat%20of%20"+bob).expect(http.StatusOK, traceID(1))
	others := `[{"type":"stringOptions","column":"userId","operator":"none of","value":["` + ann + `"]}]`
	c.read("/traces", "filter", others).expect(http.StatusOK, traceID(1), `"totalItems":1`)

	c.deleteVia("/users/"+ann+"/traces", nil, http.StatusAccepted)
	c.awaitRows("SELECT trace_id FROM events_core", traceID(1))
}

func TestCallbackLeavesNoSecret(t *testing.T) {
	t.Parallel()
	service := startMaskingService(t)
	inst := startUp(t, service.flags...)
	c := inst.as(t, inst.Project)
	c.plant("[REDACTED]")
	if calls := service.calls.Load(); calls != 7 {
		t.Errorf("%d calls for 7 requests", calls)
	}
	requests := map[string]any{
		tracesPath:    plantedJSON(t, 9),
		scoresPath:    plantedScore("late"),
		ingestionPath: obj{"batch": []obj{event("score-create", 0, plantedScore("late"))}},
	}

	// A reply of the wrong shape, which still has the secret.
	service.edit.Store(strings.NewReplacer(`"scopeSpans"`, `"scopes"`))
	for path, body := range requests {
		if c.postMasked(path, body).expect(http.StatusServiceUnavailable).header.Get("Retry-After") == "" {
			t.Errorf("%s: no Retry-After", path)
		}
	}
	if status := c.callMasked(plantedSpan(9)); status != "14" {
		t.Errorf("gRPC status %s, want UNAVAILABLE", status)
	}
	c.awaitMetric(t, 4, "tracefold_masking_failures_total", `action="refused"`)
	wantPhrases(t, inst.embedded.Node.Log(), "wrong shape")

	// Every span is dropped on purpose.
	service.edit.Store(strings.NewReplacer(`"spans":[`, `"spans":[],"dropped":[`))
	c.postMasked(tracesPath, requests[tracesPath]).
		expect(http.StatusOK, `"rejectedSpans":"1"`, "masking dropped 1 of 1")
	c.postMasked(ingestionPath, requests[ingestionPath]).
		expect(http.StatusMultiStatus, `"successes":[]`, "dropped by masking")
	c.postMasked(scoresPath, requests[scoresPath]).expect(http.StatusBadRequest, "dropped by masking")
	c.awaitMetric(t, 3, "tracefold_masking_dropped_total")

	// The score loses its name.
	service.edit.Store(strings.NewReplacer(plantedSecret, ""))
	c.postMasked(scoresPath, []obj{plantedScore("late")}).
		expect(http.StatusMultiStatus, `"accepted":0`, "after masking, body.name is required")

	c.settle(t)
	c.wantRows("SELECT id FROM scores WHERE $mine AND id = 'late' " +
		"UNION ALL SELECT span_id FROM events_full WHERE $mine AND span_id = '" + spanID(9) + "'")
	c.wantNoSecret()
}

func TestMaskingOnRealServers(t *testing.T) {
	t.Parallel()
	service := startMaskingService(t)
	inst := deploy(t, sharedServers())
	inst.serve(t, "api,processor,writer,propagation", append(service.flags, dualWrites...)...)
	c := inst.as(t, inst.Project)
	c.plant("[REDACTED]")

	// The rules hold on a node that fails open.
	service.edit.Store(strings.NewReplacer("[", "("))
	open := inst.serve(t, "api", append(append(rulesFlags(t), service.flags...), "--no-masking-fail-closed")...)
	c.via(open).postMasked(tracesPath, plantedJSON(t, 9)).expect(http.StatusOK)
	c.awaitRows("SELECT name FROM events_full WHERE $mine AND span_id = '"+spanID(9)+"'", "[REDACTED]")
	c.awaitMetric(t, 1, "tracefold_masking_failures_total", `action="let_through"`)
	wantPhrases(t, open.Log(), "failing open")

	c.settle(t)
	c.wantNoSecret()
	wantPlaces(t, c.placesWith("[REDACTED]"), "objects", "topic rows.events_full", "topic rows.observations",
		"table events_core", "table tracefold_staging")
}

func TestWrongMaskingSettingsStopTheStart(t *testing.T) {
	t.Parallel()
	brokenRules := testenv.WriteFile(t, filepath.Join(t.TempDir(), "rules"), "name a\r\npattern (")
	for variable, want := range map[string]string{
		"TRACEFOLD_MASKING_RULES=" + brokenRules:                                 "line 2",
		"LANGFUSE_INGESTION_MASKING_CALLBACK_URL=ops:" + plantedWord + "@masker": "http://",
		"LANGFUSE_INGESTION_MASKING_CALLBACK_FAIL_CLOSED=flase":                  "masking-fail-closed",
	} {
		out, err := testenv.Command(t, []string{variable}, "up", "--data-dir", t.TempDir(),
			"--listen", testenv.FreeAddr(t), "--admin-listen", testenv.FreeAddr(t)).CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) || strings.Contains(string(out), plantedWord) {
			t.Errorf("%s: %v: %s", variable, err, out)
		}
	}
}
