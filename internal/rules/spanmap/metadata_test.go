package spanmap

import (
	"strings"
	"testing"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/rules/otlp"
)

func TestMarksTellWhatASpanSetForItsTrace(t *testing.T) {
	for _, test := range []struct{ attributes, fragment, names string }{
		{`{"langfuse.observation.metadata.a":"1"}`, "", "a"},
		{`{"langfuse.internal.as_root":true}`, "#marks=root", ""},
		{
			`{"langfuse.observation.metadata.a":"1","langfuse.trace.metadata":{"b":{"c":1,"d":2}}}`,
			"#marks=metadata:2", "b.c b.d a",
		},
		{`{"langfuse.trace.metadata.a.b":"1"}`, "#marks=dotted,metadata:1", "a.b"},
		{`{"langfuse.trace.input":"q","langfuse.observation.input":"q"}`, "#marks=input", ""},
		{`{"langfuse.trace.output":0,"langfuse.observation.output":"a"}`, "#marks=output", "langfuse.trace.output"},
		// The definitions move to the input, and no other entry is counted in their place.
		{`{"langfuse.trace.metadata.tools":[{"name":"f"}],"langfuse.observation.metadata.a":"1"}`, "", "a"},
	} {
		attributes, err := jsonv.Parse(test.attributes)
		if err != nil {
			t.Fatal(err)
		}
		span := &otlp.Span{ParentSpanID: "parent", Attributes: attributes, Origin: &otlp.Origin{}}
		span.Scope.Name = langfuseScope
		got := Map(span, 0)
		names := strings.Join(got.Row.MetadataNames, " ")
		if got.Marks.Fragment() != test.fragment || names != test.names {
			t.Errorf("%s: the marks are %q and the names %q", test.attributes, got.Marks.Fragment(), names)
		}
	}
}
