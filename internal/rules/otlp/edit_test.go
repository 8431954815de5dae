package otlp

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	trace "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// resizer is a Redactor that makes some texts longer and others shorter, so that the lengths before them and before
// their messages change in size too.
type resizer struct{ leaveAlone }

func resize(text string) string {
	if len(text)%2 == 0 {
		return strings.Repeat(text, 40)
	}
	return "x"
}

func (resizer) Attribute(at *Cursor) (key, replacement string) { return resize(at.Key), "" }
func (resizer) Text(_ *Cursor, text string) string             { return resize(text) }

// resizeAll does to a message what resizer does to its encoding.
func resizeAll(m protoreflect.Message) {
	for field, value := range m.Range {
		switch {
		case field.IsList():
			for i := range value.List().Len() {
				resizeAll(value.List().Get(i).Message())
			}
		case field.Kind() == protoreflect.MessageKind:
			resizeAll(value.Message())
		case field.Kind() == protoreflect.StringKind:
			m.Set(field, protoreflect.ValueOfString(resize(value.String())))
		case field.Name() == "bytes_value":
			m.Set(field, protoreflect.ValueOfBytes([]byte(resize(string(value.Bytes())))))
		}
	}
}

func TestRedactEditsAsTheProtobufLibraryWould(t *testing.T) {
	r := rand.New(rand.NewPCG(8, 4))
	for range rounds(50) {
		data := randomRequest(r)
		export := split(data)
		must(0, export.Redact(resizer{}, roomy))
		for i, original := range split(data).Traces {
			var got, want trace.TracesData
			must(0, proto.Unmarshal(export.Traces[i].Payload, &got))
			must(0, proto.Unmarshal(original.Payload, &want))
			resizeAll(want.ProtoReflect())
			if !proto.Equal(&got, &want) {
				t.Fatalf("got %v\nwant %v", &got, &want)
			}
		}
	}
}

func TestOnlyRedactRemovesWhatTheEditorDoesNotSee(t *testing.T) {
	const unknown = 77<<3 | delimited
	var w writer
	group := w.open(exportResourceSpans)
	scoped := w.open(groupItem)
	span := w.open(groupItem)
	w.text(spanTraceID, "t")
	w.text(spanID, "s")
	w.text(unknown, "unseen")
	pair := w.open(spanAttribute)
	w.text(pairValue, stringValue("unseen"))
	w.text(pairKey, "unseen")
	w.text(pairValue, stringValue("unseen")+stringValue("value"))
	w.text(unknown, "unseen")
	w.text(pairKey, "key")
	for _, start := range []int{pair, span, scoped, group} {
		w.close(start)
	}
	export := must(SplitProto(w.b, roomy))
	edited, _ := export.Traces[0].EditSpans(resizer{}, func([]byte) bool { return true })
	must(0, export.Redact(resizer{}, roomy))
	for wantUnseen, payload := range map[int][]byte{5: edited, 0: export.Traces[0].Payload} {
		attributes := must(Decode(payload))[0].Attributes.JSON()
		if attributes != `{"x":"x"}` || strings.Count(string(payload), "unseen") != wantUnseen {
			t.Errorf("got %q, want %d unseen texts", payload, wantUnseen)
		}
	}
}

// cursorLog is an Editor that notes where it has been.
type cursorLog struct {
	leaveAlone
	visits []string
}

func (l *cursorLog) Attribute(at *Cursor) (key, replacement string) {
	l.visits = append(l.visits, fmt.Sprintf("%d %s/%s %s", at.Depth, at.Parent, at.Key, at.Sibling("type")))
	return at.Key, ""
}

func TestTheCursorKnowsItsListAndItsParent(t *testing.T) {
	wanted := newSpan(1, 1,
		kv("a", kvlist(kv("b", array(kvlist(kv("c", str("1"))))), kv("type", str("inner")))),
		kv("type", str("outer")))
	wanted.Events = []*trace.Span_Event{{Attributes: newSpan(0, 0, kv("event", str("2"))).GetAttributes()}}
	wanted.Links = []*trace.Span_Link{{Attributes: newSpan(0, 0, kv("link", str("3"))).GetAttributes()}}
	export := split(request(service("web", scoped("lib", wanted, newSpan(1, 2, kv("skipped", str("4")))))))

	log := new(cursorLog)
	isWanted := func(span []byte) bool { return !strings.Contains(string(span), "skipped") }
	_, changed := export.Traces[0].EditSpans(log, isWanted)
	want := []string{"1 /a outer", "2 a/b inner", "3 /c ", "2 a/type inner", "1 /type outer", "1 /event "}
	if changed || !slices.Equal(log.visits, want) {
		t.Errorf("got %q, and changed is %v", log.visits, changed)
	}
}
