package query

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/otlp"
	"github.com/tracefold/tracefold/internal/rules/spanmap"
)

// sentSpan is a span as a client sends it. The keys of its attributes lack "langfuse.".
type sentSpan struct {
	trace, id, parent, name string
	start                   row.Time
	attributes              map[string]string
	// sdkVersion is that of Langfuse's JavaScript SDK, which encodes each value of metadata from 6 on.
	sdkVersion string
}

// asRow maps the span as the processor does.
func (s sentSpan) asRow() *row.Event {
	var members []jsonv.Member
	for _, key := range slices.Sorted(maps.Keys(s.attributes)) {
		members = append(members, jsonv.Member{Key: "langfuse." + key, Value: jsonv.NewString(s.attributes[key])})
	}
	spans := []otlp.Span{{
		TraceID: s.trace, SpanID: s.id, ParentSpanID: s.parent, Name: s.name, Start: s.start, HasStart: true,
		Attributes: jsonv.NewObject(members...), Origin: &otlp.Origin{},
	}}
	spans[0].Scope.Name, spans[0].Scope.Version = "langfuse-sdk", s.sdkVersion
	spanmap.DecodeMetadata(spans, row.Attribution{})
	mapped := spanmap.Map(&spans[0], 0)
	mapped.Row.ProjectID, mapped.Row.BlobStorageFilePath = "p", "raw/key"+mapped.Marks.Fragment()
	return &mapped.Row
}

func shownMetadata(e *row.Event) string {
	entries, _ := metadataOf(e)
	return asJSON(nested(entries))
}

func TestMetadataValuesGetTheirTypes(t *testing.T) {
	for stored, want := range map[string]string{
		"3": `3`, "-0.25": `-0.25`, "2.0": `2`, "1e-07": `1e-7`, "true": `true`, "null": `null`,
		`{"a": [1]}`: `{"a":[1]}`, `"quoted"`: `"quoted"`, "": `""`, "{cut": `"{cut"`,
		"007": `"007"`, "1.10": `"1.10"`, "12e34": `"12e34"`, "1e999": `"1e999"`, " 3": `" 3"`,
		"12345678901234567890": `"12345678901234567890"`,
	} {
		if got := asJSON(metadataValue(stored)); got != want {
			t.Errorf("%q is shown as %s, want %s", stored, got, want)
		}
	}
}

func asJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func TestMetadataComesBackAsItWasSent(t *testing.T) {
	for want, span := range map[string]sentSpan{
		`{"cart":{"items":2,"to":{"zip":"123"}},"paid":"true"}`: {sdkVersion: "6.0.0", attributes: map[string]string{
			"observation.metadata.cart": `{"items":2,"to":{"zip":"123"}}`, "trace.metadata.paid": `"true"`,
		}},
		`{"cart":{"items":2},"user.id":7}`: {sdkVersion: "5.0.0", attributes: map[string]string{
			"observation.metadata.cart": `{"items":2}`, "observation.metadata.user.id": "7",
		}},
		`{"a":{"b":{"c":[1]}},"a..d":"e"}`: {attributes: map[string]string{
			"observation.metadata": `{"a":{"b":{"c":[1]}},"a..d":"e"}`,
		}},
		`{"a":{"b":1,"b.c":2}}`: {attributes: map[string]string{"observation.metadata": `{"a":{"b.c":2,"b":1}}`}},
		`{"own":"yes"}`: {parent: "root", attributes: map[string]string{
			"observation.metadata.own": "yes", "trace.input": "not metadata", "trace.output": "nor this",
		}},
	} {
		if got := shownMetadata(span.asRow()); got != want {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
	}
}

func TestMetadataOfRowsWithoutMarks(t *testing.T) {
	e := &row.Event{
		Source: "otel", BlobStorageFilePath: "raw/key",
		MetadataNames: strings.Fields(`attributes.http.status resourceAttributes.service.version scope.name
			scope.attributes.a.b exception.type cart.items cart.items`),
		MetadataValues: strings.Fields("200 1.0 lib c Timeout 2 3"),
	}
	want := `{"attributes":{"http.status":200},"cart":{"items":2},"exception.type":"Timeout",` +
		`"resourceAttributes":{"service.version":"1.0"},"scope":{"attributes":{"a.b":"c"},"name":"lib"}}`
	if got := shownMetadata(e); got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}

	// The batch API flattens nothing.
	e = &row.Event{Source: "ingestion-api-dual-write", MetadataNames: []string{"a.b"}, MetadataValues: []string{"1"}}
	if got := shownMetadata(e); got != `{"a.b":1}` {
		t.Errorf("got %s", got)
	}
}
