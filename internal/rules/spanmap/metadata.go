package spanmap

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
)

// maxPathBytes is the longest name under which an object is still flattened. Beyond it the object is stored as JSON,
// because every leaf repeats the path and the row would grow with the square of the span.
const maxPathBytes = 512

// metadata is a row's metadata before it is flattened.
type metadata struct {
	all jsonv.Value
	// own and ofTrace are what the user set, for the span and for its trace.
	own, ofTrace []jsonv.Member
}

// metadata gathers the span's metadata. The trace's members come first, because row.Marks counts them from the start.
// They are also appended last, so that no other member replaces them.
func (s *span) metadata() metadata {
	m := metadata{
		own:     s.appendMetadata(nil, observationMetadata),
		ofTrace: jsonv.NewObject(s.appendMetadata(nil, traceMetadata)...).Members(),
	}
	members := append(make([]jsonv.Member, 0, 8), m.ofTrace...)
	members = append(members, member("attributes", s.leftover()))
	members = s.appendOrigin(members)
	members = s.appendException(members)
	members = append(members, m.own...)
	// A repeated key keeps its first place and takes its last value.
	m.all = jsonv.NewObject(append(members, m.ofTrace...)...)
	return m
}

// describeMetadata fills the metadata of a row that has its input and output, and returns the row's marks.
func (s *span) describeMetadata(r *row.Event, m metadata) row.Marks {
	r.MetadataNames, r.MetadataValues = flatten(m.all)
	marks := row.Marks{
		Root:     s.ParentSpanID != "" && isTrue(s.get(asRootKey)),
		Dotted:   m.isDotted(),
		Metadata: m.traceEntries(),
	}
	if s.TypedMetadata {
		marks.Texts, _ = appendTexts(nil, m.all.Members(), 0, 0)
	}
	marks.Input = keepTraceSide(r, row.TraceInputName, s.first(given, traceInputKey), r.Input)
	marks.Output = keepTraceSide(r, row.TraceOutputName, s.first(given, traceOutputKey), r.Output)
	return marks
}

// keepTraceSide reports whether the span gives its trace an input or output. If that differs from the span's own,
// no column can hold it, so it is added to the metadata. Overflow and deletion cover the metadata.
func keepTraceSide(r *row.Event, name string, side jsonv.Value, own string) bool {
	if !side.Present() {
		return false
	}
	if value := text(side); value != own {
		r.MetadataNames = append(r.MetadataNames, name)
		r.MetadataValues = append(r.MetadataValues, value)
	}
	return true
}

// traceEntries counts the leaves of the trace's members. A member with tool definitions is no longer among
// them, because it has moved to the input.
func (m metadata) traceEntries() int {
	all := m.all.Members()
	kept := 0
	for _, wanted := range m.ofTrace {
		if kept < len(all) && all[kept].Key == wanted.Key {
			kept++
		}
	}
	leaves, _ := countLeaves(all[:kept], 0)
	return leaves
}

// isDotted reports whether the user's keys have dots, and flattening adds none.
func (m metadata) isDotted() bool {
	hasDot := func(m jsonv.Member) bool { return strings.Contains(m.Key, ".") }
	isObject := func(m jsonv.Member) bool { return m.Value.Kind() == jsonv.Object }
	some := func(holds func(jsonv.Member) bool) bool {
		return slices.ContainsFunc(m.own, holds) || slices.ContainsFunc(m.ofTrace, holds)
	}
	return some(hasDot) && !some(isObject)
}

// appendTexts appends the position of each leaf that is a string but reads like a number, a boolean or null.
// It takes the position of the first leaf, and returns the position after the last.
func appendTexts(positions []int, members []jsonv.Member, path, position int) ([]int, int) {
	for i := range members {
		m := &members[i]
		if isFlattened(m, path) {
			positions, position = appendTexts(positions, m.Value.Members(), path+len(m.Key)+1, position)
			continue
		}
		if looksLikeScalar(m.Value.Str()) {
			positions = append(positions, position)
		}
		position++
	}
	return positions, position
}

func looksLikeScalar(text string) bool {
	if text == "true" || text == "false" || text == "null" {
		return true
	}
	return text != "" && strings.ContainsAny(text[:1], `"-0123456789`) && json.Valid([]byte(text))
}

// leftover returns the attributes that no convention consumes. It is Absent for Langfuse's own SDKs, whose attributes
// all have columns.
func (s *span) leftover() jsonv.Value {
	if strings.HasPrefix(s.Scope.Name, langfuseScope) {
		return jsonv.Value{}
	}
	members := make([]jsonv.Member, 0, len(s.members))
	for i := range s.members {
		if !known.consumes(s, s.members[i].Key) {
			members = append(members, s.members[i])
		}
	}
	return jsonv.NewObject(members...)
}

func (s *span) appendOrigin(members []jsonv.Member) []jsonv.Member {
	return append(members, member("resourceAttributes", s.Resource), member("scope", s.Scope.Fields))
}

// appendException appends the attributes of the last exception event.
func (s *span) appendException(members []jsonv.Member) []jsonv.Member {
	for _, event := range slices.Backward(s.Events) {
		if event.Name == "exception" {
			return append(members, event.Attributes.Members()...)
		}
	}
	return members
}

// metadataKeys are the attributes that give one kind of metadata: as one JSON object, or key by key.
type metadataKeys struct{ whole, prefix string }

var (
	observationMetadata = metadataKeys{"langfuse.observation.metadata", "langfuse.observation.metadata."}
	traceMetadata       = metadataKeys{"langfuse.trace.metadata", "langfuse.trace.metadata."}
)

// appendMetadata appends the metadata that a user set, of one kind or for both.
func (a *attributes) appendMetadata(members []jsonv.Member, keys metadataKeys) []jsonv.Member {
	members = append(members, entries(a.first(jsonv.Value.Truthy, keys.whole, "langfuse.metadata").Parsed())...)
	for i := range a.members {
		name := a.members[i].Key
		key, ok := strings.CutPrefix(name, keys.prefix)
		if !ok {
			key, ok = strings.CutPrefix(name, "langfuse.metadata.")
		}
		if !ok {
			key, ok = vercelMetadataKey(name)
		}
		if ok {
			members = append(members, member(key, a.members[i].Value))
		}
	}
	return members
}

// flatten lists the leaves of an object under their dotted paths. Arrays are leaves, and names may repeat.
func flatten(object jsonv.Value) (names, values []string) {
	leaves, size := countLeaves(object.Members(), 0)
	if leaves == 0 {
		return nil, nil
	}
	both := make([]string, 2*leaves)
	f := flattener{names: both[:0:leaves], values: both[leaves:leaves]}
	f.text.Grow(size)
	f.walk(object.Members(), make([]byte, 0, 128))
	return f.names, f.values
}

// isFlattened reports whether a member is an object that is flattened, given the length of the path that leads to it.
func isFlattened(m *jsonv.Member, path int) bool {
	return m.Value.Kind() == jsonv.Object && path+len(m.Key) <= maxPathBytes
}

// countLeaves counts the leaves and the bytes of their names.
func countLeaves(members []jsonv.Member, path int) (leaves, size int) {
	for i := range members {
		n, bytes := 1, path+len(members[i].Key)
		if isFlattened(&members[i], path) {
			n, bytes = countLeaves(members[i].Value.Members(), bytes+1)
		}
		leaves += n
		size += bytes
	}
	return leaves, size
}

type flattener struct {
	names, values []string
	text          strings.Builder // holds all the names
}

func (f *flattener) walk(members []jsonv.Member, path []byte) {
	for i := range members {
		m := &members[i]
		if isFlattened(m, len(path)) {
			f.walk(m.Value.Members(), append(append(path, m.Key...), '.'))
			continue
		}
		start := f.text.Len()
		f.text.Write(path)
		f.text.WriteString(m.Key)
		f.names = append(f.names, f.text.String()[start:])
		f.values = append(f.values, text(m.Value))
	}
}
