package spanmap

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/otlp"
)

var (
	started = row.TimeOf(time.Date(2026, 2, 3, 4, 5, 6, 0, time.UTC))
	arrived = started + 60_000*row.Millisecond
)

// sample is a span, and what some of its columns must hold. Attributes are JSON objects.
type sample struct {
	name                 string
	scope, scopeVersion  string
	resource, attributes string
	events               []otlp.Event
	root, failed         bool
	want                 columns
}

// columns are named as in the table. There are also metadata, "metadata NAME", unpriced and adjusted.
type columns map[string]string

func object(text string) jsonv.Value {
	if text == "" {
		return jsonv.NewObject()
	}
	v, err := jsonv.Parse(text)
	if err != nil {
		panic(fmt.Sprintf("%v: %s", err, text))
	}
	return v
}

func event(name, attributes string) otlp.Event {
	return otlp.Event{Name: name, Attributes: object(attributes)}
}

func (s sample) span() *otlp.Span {
	span := &otlp.Span{
		TraceID: "t1", SpanID: "s2", ParentSpanID: "s1", Name: s.name, Failed: s.failed,
		Start: started, End: started + row.Millisecond, HasStart: true, HasEnd: true,
		Attributes: object(s.attributes), Events: s.events,
		Origin: &otlp.Origin{Resource: object(s.resource), Scope: otlp.Scope{
			Name: s.scope, Version: s.scopeVersion, Fields: jsonv.NewObject(member("name", answer(s.scope))),
		}},
	}
	if s.root {
		span.ParentSpanID = ""
	}
	return span
}

func show(v reflect.Value) string {
	switch x := v.Interface().(type) {
	case row.Time:
		return x.Std().Format(time.RFC3339Nano)
	case []string:
		return strings.Join(x, "|")
	}
	switch {
	case v.Kind() == reflect.Pointer && v.IsNil():
		return "NULL"
	case v.Kind() == reflect.Pointer:
		return show(v.Elem())
	case v.Kind() == reflect.Slice:
		var pairs []string
		for i := range v.Len() {
			pairs = append(pairs, fmt.Sprint(v.Index(i).Field(0), "=", v.Index(i).Field(1)))
		}
		slices.Sort(pairs)
		return strings.Join(pairs, " ")
	default:
		return fmt.Sprint(v)
	}
}

func columnsOf(m Mapped) columns {
	got := columns{
		"unpriced": fmt.Sprint(m.Unpriced), "adjusted": strings.Join(slices.Collect(m.Adjusted.Names()), " "),
	}
	for _, f := range reflect.VisibleFields(reflect.TypeOf(m.Row)) {
		if !f.Anonymous {
			got[f.Tag.Get("col")] = show(reflect.ValueOf(m.Row).FieldByIndex(f.Index))
		}
	}
	var pairs []string
	for i, name := range m.Row.MetadataNames {
		got["metadata "+name] = m.Row.MetadataValues[i]
		pairs = append(pairs, name+"="+m.Row.MetadataValues[i])
	}
	got["metadata"] = strings.Join(pairs, " ")
	return got
}

func check(t *testing.T, samples ...sample) {
	t.Helper()
	for _, s := range samples {
		got := columnsOf(Map(s.span(), arrived))
		for column, want := range s.want {
			if value, ok := got[column]; !ok || value != want {
				t.Errorf("%s %s %.300s\n%s = %.300s\nwant %.300s", s.name, s.scope, s.attributes, column, value, want)
			}
		}
	}
}

// precedence checks that each attribute fills the column once all those before it are gone. R: marks one of the
// resource.
func precedence(t *testing.T, column string, base sample, keys ...string) {
	t.Helper()
	for first := range keys {
		attributes, resource := object(base.attributes), object(base.resource)
		for i, key := range slices.Backward(keys[first:]) {
			value := jsonv.NewString(fmt.Sprint("v", first+i))
			if name, ok := strings.CutPrefix(key, "R:"); ok {
				resource = resource.With(name, value)
			} else {
				attributes = attributes.With(key, value)
			}
		}
		s := base
		s.attributes, s.resource, s.want = attributes.JSON(), resource.JSON(), columns{column: fmt.Sprint("v", first)}
		check(t, s)
	}
}

func TestRanksAreDistinct(t *testing.T) {
	for i, column := range known.columns() {
		if len(slices.CompactFunc(slices.Clone(*column),
			func(a, b rule) bool { return a.rank == b.rank })) != len(*column) {
			t.Errorf("column %d has two rules of one rank", i)
		}
	}
	if len(slices.CompactFunc(slices.Clone(known.io),
		func(a, b ioRule) bool { return a.rank == b.rank })) != len(known.io) {
		t.Error("two ioRules have one rank")
	}
}

func TestPrecedence(t *testing.T) {
	precedence(t, "name", sample{}, "gen_ai.tool.name", "genkit:name", "logfire.msg", "ai.toolCall.name",
		"ai.operationId")
	precedence(t, "environment", sample{}, "langfuse.environment", "R:langfuse.environment",
		"deployment.environment.name",
		"R:deployment.environment.name", "deployment.environment", "R:deployment.environment")
	precedence(t, "version", sample{}, "langfuse.version", "R:service.version")
	precedence(t, "release", sample{}, "langfuse.release", "R:langfuse.release")
	precedence(t, "user_id", sample{}, "langfuse.user.id", "user.id", "langfuse.observation.metadata.langfuse_user_id",
		"langfuse.trace.metadata.langfuse_user_id", "ai.telemetry.metadata.userId", "R:langfuse.user.id", "R:user.id",
		"user.name", "R:user.name")
	precedence(t, "session_id", sample{}, "langfuse.session.id", "session.id",
		"langfuse.observation.metadata.langfuse_session_id", "langfuse.trace.metadata.langfuse_session_id",
		"ai.telemetry.metadata.sessionId", "R:langfuse.session.id", "R:session.id", "gen_ai.conversation.id")
	precedence(t, "tags", sample{}, "langfuse.trace.tags", "langfuse.tags",
		"langfuse.observation.metadata.langfuse_tags",
		"langfuse.trace.metadata.langfuse_tags", "ai.telemetry.metadata.tags", "tag.tags")
	precedence(t, "provided_model_name", sample{
		attributes: `{"genkit:metadata:subtype":"model"}`,
	}, "langfuse.observation.model.name",
		"gen_ai.response.model", "ai.model.id", "gen_ai.request.model", "llm.response.model", "llm.model_name", "model",
		"genkit:name")
	precedence(t, "prompt_name", sample{attributes: `{"model":"m"}`}, "langfuse.observation.prompt.name",
		"langfuse.prompt.name")
	precedence(t, "input", sample{
		scope: "pydantic-ai", root: true,
	}, "langfuse.observation.input", "gcp.vertex.agent.llm_request",
		"gcp.vertex.agent.tool_call_args", "prompt", "lk.input_text", "lk.user_transcript", "lk.chat_ctx",
		"lk.user_input", "mlflow.spanInputs",
		"traceloop.entity.input", "input.value", "input", "pydantic_ai.all_messages", "tool_arguments", "gen_ai.prompt",
		"llm.input_messages", "gen_ai.input.messages", "gen_ai.tool.call.arguments", "langfuse.trace.input")
	precedence(t, "output", sample{
		scope: "pydantic-ai", root: true,
	}, "langfuse.observation.output", "gcp.vertex.agent.llm_response",
		"gcp.vertex.agent.tool_response", "all_messages_events", "lk.function_tool.output", "lk.response.text",
		"mlflow.spanOutputs",
		"traceloop.entity.output", "output.value", "output", "final_result", "tool_response", "gen_ai.completion",
		"llm.output_messages", "gen_ai.output.messages", "gen_ai.tool.call.result", "langfuse.trace.output")
}

func TestTypePrecedence(t *testing.T) {
	steps := [][2]string{
		{`"langfuse.observation.type":"Guardrail"`, "GUARDRAIL"},
		{`"openinference.span.kind":"CHAIN"`, "CHAIN"},
		{`"gen_ai.operation.name":"create_agent"`, "AGENT"},
		{`"genkit:metadata:subtype":"retriever"`, "RETRIEVER"},
		{`"ai.operationId":"ai.embed.doEmbed"`, "EMBEDDING"},
		{`"gen_ai.tool.call.id":"c1"`, "TOOL"},
		{`"flue.task.id":"t"`, "AGENT"},
		{`"gen_ai.request.model":"m"`, "GENERATION"},
		{`"operation.name":7,"model":[]`, "SPAN"},
	}
	attributes := `"other":1`
	for _, step := range slices.Backward(steps) {
		attributes += "," + step[0]
		check(t, sample{attributes: "{" + attributes + "}", want: columns{"type": step[1]}})
	}
}

func TestMissingTimes(t *testing.T) {
	for _, c := range []struct {
		hasStart, hasEnd bool
		want             row.Time
	}{{true, false, started}, {false, true, started + row.Millisecond}, {false, false, arrived}} {
		s := sample{}.span()
		s.HasStart, s.HasEnd = c.hasStart, c.hasEnd
		if r := Map(s, arrived+7).Row; r.StartTime != c.want || *r.EndTime != c.want {
			t.Errorf("%+v: from %d to %d", c, r.StartTime, *r.EndTime)
		}
	}
}

func TestOrigin(t *testing.T) {
	check(t, sample{
		name: "plan", scope: "lib", scopeVersion: "1.2", failed: true,
		resource: `{"service.name":"shop","service.version":3,"telemetry.sdk.language":"go",` +
			`"telemetry.sdk.name":"otel","telemetry.sdk.version":"1.0"}`,
		want: columns{
			"name": "plan", "trace_name": "", "level": "ERROR", "source": "otel", "environment": "default",
			"model_parameters": "{}",
			"scope_name":       "lib", "scope_version": "1.2", "service_name": "shop", "service_version": "3",
			"version":                "3",
			"telemetry_sdk_language": "go", "telemetry_sdk_name": "otel", "telemetry_sdk_version": "1.0",
		},
	}, sample{
		attributes: `{"langfuse.environment":"eu.west","deployment.environment":"prod"}`,
		want:       columns{"environment": "default", "adjusted": "environment_defaulted"},
	})
}

func TestBlankSidesAreFilled(t *testing.T) {
	check(t,
		sample{
			attributes: `{"mlflow.spanInputs":"q","mlflow.spanOutputs":"{}","input":"ignored","output":[],` +
				`"tool_response":"a"}`,
			want: columns{"input": "q", "output": "a"},
		},
		sample{attributes: `{"gen_ai.prompt.0.role":"user"}`, want: columns{"output": "{}"}},
		sample{
			attributes: `{"input.value":0,"output.value":false,"input":"x"}`,
			want:       columns{"input": "0", "output": "false"},
		},
		sample{
			attributes: `{"langfuse.observation.input":"","input":"x","output":null}`,
			want:       columns{"input": "", "output": ""},
		},
		sample{attributes: `{"langfuse.trace.input":"x"}`, want: columns{"input": ""}},
	)
}

func TestMetadata(t *testing.T) {
	long := strings.Repeat("k", maxPathBytes+1)
	check(t,
		sample{
			scope:      "lib",
			resource:   `{"host":{"cores":2}}`,
			attributes: `{"n":1.50,"list":["a",1],"map":{"x":null,"y":{}},"input":"q"}`,
			want: columns{
				"metadata": `attributes.n=1.5 attributes.list=["a",` +
					`1] attributes.map.x= resourceAttributes.host.cores=2 scope.name=lib`,
			},
		},
		sample{
			scope: "langfuse-sdk-x", attributes: `{"other":1,
				"langfuse.observation.metadata":"{\"a\":{\"b\":1},\"who\":\"json\",\"scope\":0}",
				"langfuse.observation.metadata.a.b":"{\"kept\": 1}","langfuse.trace.metadata.who":"trace",
				"langfuse.observation.metadata.who":"span"}`,
			want: columns{"metadata": `who=trace scope=0 a.b=1 a.b={"kept": 1}`},
		},
		sample{
			attributes: `{"langfuse.metadata":"[\"x\"]"}`,
			want:       columns{"metadata": `0=x attributes.langfuse.metadata=["x"]`},
		},
		sample{attributes: `{"langfuse.trace.metadata":"not JSON"}`, want: columns{"metadata": ""}},
		sample{
			events: []otlp.Event{
				event("exception", `{"exception.type":"First"}`),
				event("exception", `{"exception.type":"Last"}`),
				event("log", `{"k":1}`),
			},
			want: columns{"metadata": "exception.type=Last", "level": "DEFAULT"},
		},
		sample{
			attributes: `{"langfuse.trace.metadata":{"` + long + `":{"a":1,"b":2}}}`,
			want:       columns{"metadata": long + `={"a":1,"b":2}`},
		},
	)
}

func TestToolDefinitionsMoveIntoTheInput(t *testing.T) {
	check(t, sample{
		attributes: `{"gen_ai.tool.definitions":"[{\"name\":\"find\"}]","gen_ai.input.messages":"[]",
			"gen_ai.output.messages":"[{\"role\":\"assistant\",\"parts\":` +
			`[{\"type\":\"tool_call\",\"id\":\"c\",\"name\":\"find\",\"arguments\":{}}]}]"}`,
		want: columns{
			"input": `{"messages":[],"tools":[{"name":"find"}]}`, "metadata": "",
			"tool_definitions": `find={"description":"","parameters":""}`, "tool_call_names": "find",
		},
	})
}

func TestIndexedKeys(t *testing.T) {
	for keys, want := range map[string]string{
		`"@.1.role":"b","@.0.parts.1.text":"[1]","@.label":"lost"`: `[{"parts":[null,{"text":"[1]"}]},{"role":"b"}]`,
		`"@.role":"user","@.parts.0":7`:                            `{"role":"user","parts":[7]}`,
		`"@.0.1":"an element is an object"`:                        `[{"1":"an element is an object"}]`,
		`"@":"whole","@.0.role":"a"`:                               `whole`,
		`"@.0.content":"hi","@.0.content.0.type":"text"`:           `[{"content":"hi","content.0.type":"text"}]`,
		`"@.0.a.0":1,"@.0.a.b":2`:                                  `[{"a":[1]}]`,
		`"@.0.a.constructor.b":1,"@.0.role":"a"`:                   `[{"role":"a"}]`,
		`"@.0.role":"a","@.1.list.9999":1`:                         `[{"role":"a"}]`,
		`"@.10000.role":"a"`: "[" + strings.Repeat("null,", 10000) +
			`{"role":"a"}]`,
		`"@.99999999999999999999.role":"a"`: `{}`,
	} {
		check(t,
			sample{
				attributes: "{" + strings.ReplaceAll(keys, "@", "llm.input_messages") + "}",
				want:       columns{"input": want, "metadata": ""},
			})
	}
}

// FuzzMap checks that no attributes give a row that its table would refuse, or an event that the batch API would.
func FuzzMap(f *testing.F) {
	f.Add("ai",
		`{"ai.response.msToFirstChunk":1e400,"gen_ai.usage.input_tokens":"1e400","ai.usage.cachedInputTokens":3,`+
			`"ai.response.providerMetadata":"{\"anthropic\":{\"usage\":{\"cache_creation\":{}}}}"}`)
	f.Add("genkit-tracer",
		`{"genkit:output":"{\"usage\":{\"outputTokens\":5}}","genkit:input":"{\"config\":[{}]}","model":1}`)
	f.Add("",
		`{"gen_ai.prompt.0.a.1.b":1,"gen_ai.prompt.0.a":2,"events":"[1]","gen_ai.system_instructions":"[[1]]",`+
			`"langfuse.experiment.item.version":"9999-01-01"}`)
	f.Add("",
		`{"langfuse.observation.completion_start_time":-1e30,"langfuse.observation.cost_details":"{\"a\":1e30}",`+
			`"langfuse.prompt.version":"-3x","model":"m"}`)
	f.Add("strands", `{"gen_ai.server.time_to_first_token":1e400,"retrieval.documents.9999.document.id":1,"model":"m"}`)
	f.Fuzz(func(t *testing.T, scope, attributes string) {
		if v, err := jsonv.Parse(attributes); err != nil || v.Kind() != jsonv.Object || !utf8.ValidString(scope) {
			return
		}
		s := sample{scope: scope, attributes: attributes, root: true}.span()
		r := Map(s, arrived).Row
		for _, at := range []*row.Time{r.CompletionStartTime, r.ExperimentItemVersion} {
			if at != nil && (*at < row.MinTime || *at > row.MaxTime) {
				t.Errorf("time %d is beyond its column", *at)
			}
		}
		for _, cost := range r.ProvidedCostDetails {
			if cost.Value > row.MaxMoney || cost.Value < -row.MaxMoney {
				t.Errorf("cost %d is beyond its column", cost.Value)
			}
		}
		if len(r.MetadataNames) != len(r.MetadataValues) || !json.Valid([]byte(r.ModelParameters)) {
			t.Errorf("row = %+v", r)
		}
		accepted(t, *s)
	})
}
