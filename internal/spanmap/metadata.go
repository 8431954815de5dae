package spanmap

import (
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/jsonv"
)

// maxPathBytes is the longest name under which an object is still flattened. Beyond it the object is stored as JSON,
// because every leaf repeats the path and the row would grow with the square of the span.
const maxPathBytes = 512

// metadata returns a row's metadata before it is flattened. Later members replace earlier ones.
func (s *span) metadata() jsonv.Value {
	members := append(make([]jsonv.Member, 0, 8), member("attributes", s.leftover()))
	members = s.appendException(s.appendOrigin(members))
	members = s.appendMetadata(members, observationMetadata)
	return jsonv.NewObject(s.appendMetadata(members, traceMetadata)...)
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
	leaves, size := measure(object.Members(), 0)
	if leaves == 0 {
		return nil, nil
	}
	both := make([]string, 2*leaves)
	f := flattener{names: both[:0:leaves], values: both[leaves:leaves]}
	f.text.Grow(size)
	f.walk(object.Members(), make([]byte, 0, 128))
	return f.names, f.values
}

// enters reports whether flattening goes into a member whose path has the given length.
func enters(m *jsonv.Member, path int) bool {
	return m.Value.Kind() == jsonv.Object && path+len(m.Key) <= maxPathBytes
}

// measure counts the leaves and the bytes of their names.
func measure(members []jsonv.Member, path int) (leaves, size int) {
	for i := range members {
		n, bytes := 1, path+len(members[i].Key)
		if enters(&members[i], path) {
			n, bytes = measure(members[i].Value.Members(), bytes+1)
		}
		leaves, size = leaves+n, size+bytes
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
		if enters(m, len(path)) {
			f.walk(m.Value.Members(), append(append(path, m.Key...), '.'))
			continue
		}
		start := f.text.Len()
		f.text.Write(path)
		f.text.WriteString(m.Key)
		f.names, f.values = append(f.names, f.text.String()[start:]), append(f.values, text(m.Value))
	}
}
