//go:build !quick

package e2e

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tracefold/tracefold/api/query"
	"github.com/tracefold/tracefold/testenv"
)

// read calls the read API. Parameters are names and values in turn.
func (c *tenant) read(path string, parameters ...string) answer {
	c.t.Helper()
	values := url.Values{}
	for pair := range slices.Chunk(parameters, 2) {
		values.Add(pair[0], pair[1])
	}
	return c.do(http.MethodGet, "/api/public"+path+"?"+values.Encode(), nil)
}

// at returns the values that a path such as "data.*.id" names in a 200's body, as JSON with "|" between them.
func (a answer) at(paths ...string) string {
	a.t.Helper()
	var body any
	decoder := json.NewDecoder(bytes.NewReader(a.expect(http.StatusOK).body))
	decoder.UseNumber()
	noError(a.t, decoder.Decode(&body))
	var found []string
	var walk func(value any, steps []string)
	walk = func(value any, steps []string) {
		if len(steps) == 0 {
			text, _ := json.Marshal(value)
			found = append(found, strings.Trim(string(text), `"`))
		} else if items, isList := value.([]any); isList {
			for _, item := range items {
				walk(item, steps[1:])
			}
		} else if next, has := value.(obj)[steps[0]]; has {
			walk(next, steps[1:])
		} else {
			found = append(found, "absent")
		}
	}
	for _, path := range paths {
		walk(body, strings.Split(path, "."))
	}
	return strings.Join(found, "|")
}

// want fails unless at gives the text.
func (a answer) want(text string, paths ...string) answer {
	a.t.Helper()
	if got := a.at(paths...); got != text {
		a.t.Errorf("%s:\n got %s\nwant %s", paths, got, text)
	}
	return a
}

func asJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func where(kind, column, operator string, value any, key ...string) string {
	return asJSON([]obj{{
		"type": kind, "column": column, "operator": operator, "value": value, "key": strings.Join(key, ""),
	}})
}

// awkward is an id with all that a path, a parameter or SQL could take for its own.
const awkward = `a/b +c'd\e%2F{p0:String}?`

// sendShop sends one trace through each protocol, with scores of every type, and waits until they are stored.
func (c *tenant) sendShop() {
	c.t.Helper()
	c.sendSpans(
		span{trace: traceID(1), id: spanID(1), name: "checkout", attributes: obj{
			"user.id": "ann", "session.id": "visit", "langfuse.trace.tags": []string{"web", "beta"},
			"langfuse.observation.input": `{"cart":12345678901234567890}`, "langfuse.observation.metadata.zip": "123",
		}},
		span{
			trace:  traceID(1),
			id:     spanID(2),
			parent: spanID(1),
			name:   "draft",
			start:  500 * time.Millisecond,
			attributes: obj{
				"langfuse.observation.type":           "generation",
				"langfuse.observation.model.name":     "gpt-4o-mini",
				"langfuse.observation.level":          "ERROR",
				"langfuse.observation.usage_details":  `{"input":120,"output":30}`,
				"langfuse.observation.output":         "Your Parcel is late",
				"langfuse.observation.metadata.essay": strings.Repeat("é", 300),
			},
		})
	score := func(id string, at time.Duration, body obj) obj {
		body["id"] = id
		body["name"] = id
		return event("score-create", at, body)
	}
	c.sendEvents(
		event("trace-create", 0, obj{
			"id":        awkward,
			"timestamp": iso(time.Minute),
			"name":      "refund",
			"userId":    "bob",
			"sessionId": awkward,
			"output":    "done",
		}),
		event("span-create", 0, obj{
			"id":        "look-up",
			"traceId":   awkward,
			"name":      "look-up",
			"version":   "7",
			"startTime": iso(61 * time.Second),
			"endTime":   iso(61 * time.Second),
		}),
		score("helpful", time.Second, obj{
			"traceId": traceID(1), "observationId": spanID(2), "value": 0.5, "metadata": obj{"by": "ann", "tries": 3},
		}),
		score("solved", 2*time.Second, obj{"traceId": traceID(1), "value": 1, "dataType": "BOOLEAN"}),
		score("tone", 3*time.Second, obj{"traceId": awkward, "value": "warm"}),
		score("remark", 4*time.Second, obj{"sessionId": "visit", "value": "Quick.", "dataType": "TEXT"}))
	c.settle(c.t)
}

func TestReadObservations(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		c.sendShop()
		const list = "/v2/observations"
		c.read(list).want("look-up|refund|draft|checkout|{}", "data.*.name", "meta").
			want("absent|absent|absent|absent", "data.*.input")
		var names []string
		for cursor := ""; cursor != "absent"; {
			page := c.read(list, "limit", "1", "cursor", cursor)
			names = append(names, page.at("data.*.name"))
			cursor = page.at("meta.cursor")
		}
		if got := strings.Join(names, "|"); got != "look-up|refund|draft|checkout" {
			t.Errorf("the pages hold %s", got)
		}
		c.read(list, "type", "generation", "fields", "IO, metadata,model,usage,trace_context,metrics,later").
			want("Your Parcel is late|gpt-4o-mini|gpt-4o-mini|0.00000015|120|0.000018|0.000036|1|null|"+
				strings.Repeat("é", 300),
				"data.*.output", "data.*.model", "data.*.providedModelName", "data.*.inputPrice", "data.*.inputUsage",
				"data.*.outputCost",
				"data.*.totalCost", "data.*.latency", "data.*.timeToFirstToken", "data.*.metadata.essay")
		c.read(list, "traceId", awkward, "version", "7", "fields", "metrics").want("0", "data.*.latency")
		c.read(list, "isRootObservation", "True", "fields", "basic,metadata").
			want("refund|checkout|absent|123", "data.*.name", "data.*.metadata.zip").
			expect(http.StatusOK, `"zip":123`)
		c.read(list, "fromStartTime", iso(500*time.Millisecond), "toStartTime", iso(61*time.Second)).
			want("refund|draft", "data.*.name")
		// A + that is not escaped arrives as a space.
		withZone := noon.Add(time.Millisecond).In(time.FixedZone("", 7200)).Format(time.RFC3339Nano)
		c.do(http.MethodGet, "/api/public"+list+"?toStartTime="+withZone, nil).want("checkout", "data.*.name")
		c.read(list, "name", "draft", "filter", where("string", "name", "starts with", "check")).
			want("checkout", "data.*.name")
		c.read(list, "filter", where("string", "output", "matches", "parcel IS")).want("draft", "data.*.name")
		c.read(list, "filter", where("stringOptions", "traceId", "any of", []string{awkward, "tab\tline\nnul\x00"})).
			want("look-up|refund", "data.*.name")

		c.read(list, "limit", "1001").expect(http.StatusBadRequest, "Invalid request data", `"path":["limit"]`)
		c.read(list, "fromStartTime", "2026-01-02T03:04:05").expect(http.StatusBadRequest, "zone")
		c.read(list, "cursor", "e30=").expect(http.StatusBadRequest, "cursor", "InvalidRequestError")
		c.read(list, "parseIoAsJson", "true").expect(http.StatusBadRequest, "parseIoAsJson")
		c.read(list, "filter", where("string", "colour", "=", "red")).expect(http.StatusBadRequest, "colour")
		c.read(list, "filter", where("string", "input", "contains", "x")).expect(http.StatusBadRequest, "matches")

		c.read("/observations", "limit", "2").
			want("look-up|draft|null|"+spanID(1)+"|3|2",
				"data.*.name", "data.*.parentObservationId", "meta.totalItems", "meta.totalPages")
		c.read("/observations", "limit", "2", "page", "9").want("[]|3", "data", "meta.totalItems")
		c.read("/observations/"+spanID(1)).want("12345678901234567890", "input.cart").
			expect(http.StatusOK, `"12345678901234567890"`)
		c.read("/observations/"+spanID(2)).
			want("150|0.00000015|0.000036", "usage.total", "inputPrice", "calculatedTotalCost")
	})
}

func TestReadTracesAndSessions(t *testing.T) {
	onBoth(t, func(_ *testing.T, c *tenant) {
		c.sendShop()
		c.read("/traces").
			want("refund|checkout|bob|ann|0|1.5|0|0.000036|done|null",
				"data.*.name", "data.*.userId", "data.*.latency", "data.*.totalCost", "data.*.output").
			want(`["look-up"]|["`+spanID(1)+`","`+spanID(2)+`"]|["tone"]|["helpful","solved"]`,
				"data.*.observations", "data.*.scores")
		c.read("/traces", "fields", "core", "orderBy", "name.ASC", "limit", "1").
			want("checkout|-1|null|[]|2",
				"data.*.name", "data.*.latency", "data.*.input", "data.*.scores", "meta.totalPages")
		for want, parameters := range map[string][][]string{
			"checkout": {
				{"tags", "beta,web"},
				{"userId", "ann"},
				{"toTimestamp", iso(time.Minute)},
				{"filter", where("string", "level", "=", "ERROR")},
				{"filter", where("number", "totalTokens", ">", 149)},
				{"filter", where("stringObject", "metadata", "=", "123", "zip")},
				{"filter", where("numberObject", "scores_avg", ">=", 0.5, "helpful")},
				{"filter", where("booleanObject", "score_booleans", "=", true, "solved")},
				{"filter", where("categoryOptions", "score_categories", "none of", []string{"warm"}, "tone")},
			},
			"refund": {
				{"sessionId", awkward},
				{"fromTimestamp", iso(time.Millisecond)},
				{"filter", where("categoryOptions", "score_categories", "any of", []string{"warm"}, "tone")},
			},
			"": {{"tags", "beta", "tags", "app"}, {"version", "7"}},
		} {
			for _, query := range parameters {
				c.read("/traces", query...).want(want, "data.*.name")
			}
		}
		c.read("/traces/"+url.PathEscape(awkward)).
			want("refund|"+iso(time.Minute)+"|look-up|0|warm",
				"name", "timestamp", "observations.*.id", "observations.*.inputPrice", "scores.*.stringValue")
		c.read("/traces/"+strings.ToUpper(traceID(1))).
			want("checkout|draft|0.5|1|123", "observations.*.name", "scores.*.value", "metadata.zip")
		c.read("/traces/none").expect(http.StatusNotFound, "LangfuseNotFoundError")
		c.read("/traces", "orderBy", "input.asc").expect(http.StatusBadRequest, "orderBy")

		c.read("/sessions").want(iso(time.Minute)+"|"+iso(0), "data.*.createdAt")
		c.read("/sessions", "fromTimestamp", iso(time.Millisecond)).want("1", "meta.totalItems")
		c.read("/sessions/"+url.PathEscape(awkward)).want("refund|done", "traces.*.name", "traces.*.output")
	})
}

func TestReadATraceWithoutARoot(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		c.sendSpans(
			span{trace: traceID(1), id: spanID(1), parent: spanID(8), name: "queue", attributes: obj{
				"langfuse.trace.tags": []string{"late"}, "langfuse.trace.output": "sent",
				"langfuse.trace.metadata": `{"plan":{"seats":3}}`, "langfuse.observation.metadata.own": "no",
			}},
			span{
				trace: traceID(1), id: spanID(2), parent: spanID(9), name: "handler", start: time.Second,
				attributes: obj{
					"langfuse.internal.as_root": "true", "session.id": "visit", "langfuse.trace.tags": []string{"web"},
					"langfuse.observation.input": "question", "langfuse.observation.output": "answer",
				},
			})
		c.sendEvents(event("score-create", 0, obj{"id": "s", "name": "s", "traceId": traceID(1), "value": 1}))
		c.settle(t)

		const want = `handler|question|sent|["web","late"]|3|absent`
		c.read("/traces/"+traceID(1)).
			want(want, "name", "input", "output", "tags", "metadata.plan.seats", "metadata.own")
		c.read("/sessions/visit").want("handler|sent", "traces.*.name", "traces.*.output")
		c.metrics(obj{"view": "scores-numeric", "dimensions": []obj{{"field": "traceName"}, {"field": "tags"}}}).
			want(`handler|["web","late"]`, "data.*.traceName", "data.*.tags")
	})
}

func TestReadScores(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		c.sendShop()
		page := c.read("/v3/scores", "limit", "3", "fields", "subject").
			want("Quick.|warm|true|session|trace|trace", "data.*.value", "data.*.subject.kind")
		c.read("/v3/scores", "cursor", page.at("meta.cursor"), "fields", "subject,details").
			want("0.5|"+traceID(1)+"|ann|absent",
				"data.*.value", "data.*.subject.traceId", "data.*.metadata.by", "meta.cursor")
		c.read("/v3/scores", "dataType", "boolean", "value", "TRUE").want("solved", "data.*.id")
		c.read("/v3/scores", "dataType", "NUMERIC", "valueMin", "0.5", "valueMax", "0.5", "value", "0.5,2").
			want("helpful", "data.*.id")
		wrongParameters := [][]string{
			{"userId", "ann"},
			{"value", "1"},
			{"valueMin", "1"},
			{"observationId", "x"},
			{"traceId", "x", "sessionId", "y"},
			{"fields", "trace"},
		}
		for _, wrong := range wrongParameters {
			c.read("/v3/scores", wrong...).expect(http.StatusBadRequest, wrong[0])
		}
		c.read("/v2/scores", "userId", "ann", "traceTags", "web").
			want("solved|helpful|visit|visit", "data.*.id", "data.*.trace.sessionId")
		c.read("/v2/scores", "dataType", "NUMERIC", "value", "1", "operator", "!=").want("helpful", "data.*.id")
		c.read("/v2/scores", "value", "0.5").want("helpful", "data.*.id")
		c.read("/v2/scores/helpful").want(`null|{"by":"ann","tries":3}`, "stringValue", "metadata")
		c.read("/v2/scores/remark").want("absent|Quick.", "value", "stringValue")
		c.read("/scores").want("tone|solved|helpful", "data.*.id")
		c.read("/scores/remark").expect(http.StatusNotFound)

		// The version that has been replaced matches no more.
		c.sendEvents(event("score-create", time.Hour, obj{
			"id": "helpful", "name": "helpful", "traceId": traceID(1), "value": 0.9,
		}))
		c.settle(t)
		c.read("/v3/scores", "dataType", "NUMERIC", "value", "0.5").want("[]", "data")
	})
}

func (c *tenant) metrics(query obj) answer {
	c.t.Helper()
	whole := obj{
		"view": "observations", "metrics": []obj{}, "fromTimestamp": iso(0), "toTimestamp": iso(61 * time.Second),
	}
	maps.Copy(whole, query)
	return c.read("/v2/metrics", "query", asJSON(whole))
}

func measures(names ...string) (metrics []obj) {
	for _, name := range names {
		aggregation, measure, _ := strings.Cut(name, "_")
		metrics = append(metrics, obj{"measure": measure, "aggregation": aggregation})
	}
	return metrics
}

func TestReadMetrics(t *testing.T) {
	onBoth(t, func(_ *testing.T, c *tenant) {
		c.sendShop()
		by := func(field string) []obj { return []obj{{"field": field}} }
		c.metrics(nil).want(`[{"count":4}]`, "data")
		c.metrics(obj{
			"metrics": measures("count_count", "sum_countScores", "sum_totalCost", "max_latency", "uniq_uniqueUserIds",
				"avg_tokensPerSecond"),
		}).
			want(`[{"avg_tokensPerSecond":75,"count_count":4,"max_latency":1000,`+
				`"sum_countScores":1,"sum_totalCost":0.000036,"uniq_uniqueUserIds":2}]`, "data")
		c.metrics(obj{"metrics": measures("sum_usageByType")}).
			want("total|input|output|150|120|30", "data.*.usageType", "data.*.sum_usageByType")
		c.metrics(obj{"dimensions": by("providedModelName")}).
			want("null|gpt-4o-mini|3|1", "data.*.providedModelName", "data.*.count")
		c.metrics(obj{"filters": json.RawMessage(where("stringObject", "metadata", "ends with", "éé", "essay"))}).
			want("1", "data.*.count")

		// A series is not cut at the default limit of 100 rows.
		series := c.metrics(obj{
			"timeDimension": obj{"granularity": "minute"},
			"fromTimestamp": iso(-2 * time.Hour),
			"toTimestamp":   iso(3 * time.Minute),
		})
		series.want(strings.Repeat("0|", 120)+"2|2|0", "data.*.count").expect(http.StatusOK, noon.Format(time.RFC3339))
		c.metrics(obj{"timeDimension": obj{"granularity": "day"}}).
			want(noon.Format(time.DateOnly), "data.*.time_dimension")
		c.metrics(obj{"timeDimension": obj{"granularity": "minute"}, "fromTimestamp": iso(-1000 * time.Hour),
			"config": obj{"row_limit": 1}}).want("0|true", "data.*.count", "meta.hasMore")

		// The trace began before the range, and a score without a scored span still counts.
		c.metrics(obj{"view": "scores-numeric", "fromTimestamp": iso(time.Second), "metrics": measures("avg_value"),
			"dimensions": []obj{{"field": "traceName"}, {"field": "observationName"}}}).
			want("checkout|checkout|null|draft|1|0.5", "data.*.traceName", "data.*.observationName", "data.*.avg_value")
		c.metrics(obj{"view": "scores-boolean", "dimensions": by("booleanValue")}).want("true", "data.*.booleanValue")
		c.metrics(obj{
			"view":       "scores-categorical",
			"filters":    json.RawMessage(where("string", "scoreName", "=", "tone")),
			"dimensions": by("stringValue"),
		}).
			want("warm", "data.*.stringValue")

		perUser := obj{
			"dimensions": by("userId"), "metrics": measures("sum_totalCost"),
			"timeDimension": obj{"granularity": "day"}, "config": obj{"row_limit": 1},
		}
		perUser["cursor"] = c.metrics(perUser).want("ann|0.000036", "data.*.userId", "data.*.sum_totalCost").
			at("meta.cursor")
		c.metrics(perUser).want(`bob|0|{"hasMore":false}`, "data.*.userId", "data.*.sum_totalCost", "meta")
		c.metrics(obj{"dimensions": by("traceMetadata.zip"), "metrics": measures("sum_totalCost")}).
			expect(http.StatusOK, `{"traceMetadata.zip":"123","sum_totalCost":0.000036}`)
		c.read("/metrics/daily").want(noon.Format(time.DateOnly)+"|2|3|0.000036|gpt-4o-mini|null",
			"data.*.date", "data.*.countTraces", "data.*.countObservations", "data.*.totalCost", "data.*.usage.*.model")
		c.metrics(obj{"dimensions": by("userId"), "config": obj{"row_limit": 1}, "metrics": measures("sum_totalTokens"),
			"orderBy": []obj{{"field": "sum_totalTokens", "direction": "desc"}}}).want("ann", "data.*.userId")
		c.metrics(obj{"view": "traces"}).expect(http.StatusBadRequest, "scores-numeric")
		c.metrics(obj{"metrics": measures("sum_traceId")}).expect(http.StatusBadRequest, "count and uniq")
	})
}

func TestReadsStayInTheirProject(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		c.sendShop()
		other := c.tenant(t)
		ids := map[string]string{
			"traces": traceID(1), "observations": spanID(1), "sessions": "visit", "scores": "helpful",
		}
		for route := range query.Routes {
			path := route
			parameters := []string{}
			if route == "/v2/metrics" {
				parameters = []string{
					"query",
					asJSON(obj{"view": "observations", "metrics": []obj{}, "dimensions": []obj{{"field": "name"}},
						"fromTimestamp": iso(0), "toTimestamp": iso(time.Hour)}),
				}
			}
			if list, byID := strings.CutSuffix(route, "/:id"); byID {
				path = list + "/" + ids[list[strings.LastIndex(list, "/")+1:]]
				other.read(path).expect(http.StatusNotFound)
			} else {
				other.read(path, parameters...).want("[]", "data")
			}
			if c.read(path, parameters...).at("data") == "[]" {
				t.Errorf("%s has nothing for the project itself", route)
			}
			c.authorized("").read(path).expect(http.StatusUnauthorized)
			c.authorized("Bearer " + c.project.PublicKey).read(path).expect(http.StatusForbidden)
		}
	})
}

func TestLookbackWindows(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		const days = 48 * time.Hour
		at := func(trace, id int, start time.Duration) span {
			return span{trace: traceID(trace), id: spanID(id), start: start, attributes: obj{"user.id": "ann"}}
		}
		// Each of the first two has a span at noon, and began on one side of the window.
		c.sendSpans(at(1, 1, -days), at(1, 2, 0), at(2, 1, -days-time.Millisecond), at(2, 2, 0))
		c.sendEvents(event("trace-create", 0, obj{"id": "early", "timestamp": iso(0), "userId": "bob"}))
		for id, before := range map[string]time.Duration{"in": time.Hour, "out": time.Hour + time.Millisecond} {
			c.sendEvents(event("span-create", 0, obj{"id": id, "traceId": "early", "startTime": iso(-before)}),
				event("score-create", -before, obj{"id": id, "traceId": "early", "name": id, "value": 1}))
		}
		c.settle(t)

		c.read("/traces", "fromTimestamp", iso(0), "userId", "ann").want(traceID(2), "data.*.id")
		c.read("/traces", "fromTimestamp", iso(0), "userId", "bob").
			want(`["in"]|["in"]`, "data.*.observations", "data.*.scores")
		for name, want := range map[string]string{"in": "early", "out": ""} {
			c.read("/traces", "fromTimestamp", iso(0), "filter", where("numberObject", "scores_avg", "=", 1, name)).
				want(want, "data.*.id")
		}

		c.read("/traces/early").want("out|in|out|in", "observations.*.id", "scores.*.id")
		c.read("/traces/"+traceID(2)).want(spanID(1)+"|"+spanID(2), "observations.*.id")
		for _, window := range []string{"observation_to_trace", "trace_to_observations", "score_to_trace"} {
			c.awaitMetric(t, 1, "tracefold_query_outside_lookback_total", window)
		}
	})
}

func TestSDKsRead(t *testing.T) {
	t.Parallel()
	// Each reads what another has sent, through either protocol.
	senders := map[string]string{"python": "js", "python-v3": "python-v2", "python-v2": "js", "js": "python-v2"}
	for reader, sender := range senders {
		t.Run(reader, func(t *testing.T) {
			t.Parallel()
			c := sharedUp().tenant(t)
			id := testenv.RunClient(t, sender, c.sdkEnv())
			c.sendEvents(event("score-create", 0, obj{"id": "a", "traceId": id, "name": "tone", "value": "warm"}),
				event("score-create", 0, obj{
					"id": "b", "traceId": id, "name": "solved", "value": 1, "dataType": "BOOLEAN",
				}))
			// Python 3 does not know this type, and so cannot list it.
			text := obj{"id": "c", "traceId": id, "name": "remark", "value": "Quick.", "dataType": "TEXT"}
			if reader == "python-v3" {
				text["dataType"] = "CATEGORICAL"
			}
			c.sendEvents(event("score-create", 0, text))
			c.settle(t)
			testenv.RunProgram(t, reader, "read", append(c.sdkEnv(), "TRACE_ID="+id))
			if reader == "python" || reader == "js" {
				c.awaitRows("SELECT span_id FROM events_core WHERE $mine")
			}
		})
	}
}

func TestQueryRole(t *testing.T) {
	t.Parallel()
	inst := deploy(t, sharedServers())
	inst.serve(t, "api,processor,writer,propagation", brisk...)
	c := inst.as(t, inst.Project)
	reader := c.via(inst.serve(t, "query", "--max-answer-bytes", "1MB"))
	c.sendSpans(span{
		trace: traceID(1), id: spanID(1), attributes: obj{"langfuse.observation.input": strings.Repeat("x", 2<<20)},
	})
	c.settle(t)

	c.read("/v2/observations").expect(http.StatusNotFound, "roles")
	reader.postExport(export{}).expect(http.StatusNotFound, "roles")
	reader.read("/traces/"+traceID(1), "fields", "metrics").want("1", "latency")
	reader.read("/traces/"+traceID(1)).expect(http.StatusUnprocessableEntity, "1000000 bytes", "PayloadTooLargeError")
	c.via(inst.serve(t, "query", "--query-memory", "1KB")).read("/traces/"+traceID(1)).
		expect(http.StatusUnprocessableEntity, "more memory")
	c.via(inst.serve(t, "query", "--query-timeout", "1us")).read("/traces").
		expect(http.StatusUnprocessableEntity, "longer than")
	c.via(inst.serve(t, "query", "--write-mode", "legacy")).read("/traces").expect(http.StatusNotFound, "legacy")
}
