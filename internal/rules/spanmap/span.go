package spanmap

import (
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/otlp"
)

// span is what the rules read.
type span struct {
	*otlp.Span
	attributes
	resource   attributes
	start, end row.Time
	adjusted   row.Adjustments
	// ioRules and usageObjects repeat the rules of known, for the rules that apply other rules. Such a rule cannot
	// refer to known, because that would be an initialization cycle.
	ioRules      []ioRule
	usageObjects rules
	// parses holds the attributes whose JSON text has been parsed.
	parses []jsonv.Member
	// taken are the attributes that an input or output rule used. They and the keys under them stay out
	// of the metadata.
	taken []string
}

func newSpan(source *otlp.Span, arrival row.Time) *span {
	s := &span{
		Span:         source,
		attributes:   index(source.Attributes),
		resource:     index(source.Resource),
		start:        source.Start,
		end:          source.End,
		adjusted:     source.Adjusted,
		ioRules:      known.io,
		usageObjects: known.usageObject,
	}
	switch {
	case !source.HasStart && !source.HasEnd:
		s.start = arrival.Floor(row.Millisecond)
		s.end = s.start
	case !source.HasStart:
		s.start = s.end
	case !source.HasEnd:
		s.end = s.start
	}
	return s
}

// eventAsSpan presents a span event as a child span, so that the rules can read the event's attributes.
func (s *span) eventAsSpan(event otlp.Event) *span {
	return &span{
		Span:       &otlp.Span{Origin: s.Origin, ParentSpanID: s.SpanID},
		attributes: index(event.Attributes), resource: s.resource, ioRules: s.ioRules,
	}
}

// parsed returns an attribute with its JSON text parsed. It parses each attribute once.
func (s *span) parsed(key string) jsonv.Value {
	v := s.get(key)
	if v.Kind() != jsonv.String {
		return v
	}
	for _, m := range s.parses {
		if m.Key == key {
			return m.Value
		}
	}
	v = v.Parsed()
	s.parses = append(s.parses, member(key, v))
	return v
}

// fieldOf returns a field of an attribute that holds a JSON object. Such an attribute may be long, and searching it
// costs far less than parsing it.
func (s *span) fieldOf(key, field string) jsonv.Value {
	v := s.get(key)
	if v.Kind() == jsonv.String && !strings.Contains(v.Str(), field) {
		return jsonv.Value{}
	}
	return s.parsed(key).Get(field)
}

// attributes are those of a span, resource or event.
type attributes struct {
	members []jsonv.Member
	// filter has one bit set for each key. The rules look up far more keys than a span has, and the filter
	// answers most of those lookups without a scan.
	filter [4]uint64
}

func index(object jsonv.Value) attributes {
	a := attributes{members: object.Members()}
	for i := range a.members {
		bit := filterBit(a.members[i].Key)
		a.filter[bit/64] |= 1 << (bit % 64)
	}
	return a
}

func filterBit(key string) uint8 {
	if key == "" {
		return 0
	}
	return uint8(len(key))*37 + key[0]*11 + key[len(key)-1]
}

func (a *attributes) find(key string) *jsonv.Value {
	bit := filterBit(key)
	if a.filter[bit/64]&(1<<(bit%64)) == 0 {
		return nil
	}
	for i := range a.members {
		if a.members[i].Key == key {
			return &a.members[i].Value
		}
	}
	return nil
}

func (a *attributes) get(key string) jsonv.Value {
	if v := a.find(key); v != nil {
		return *v
	}
	return jsonv.Value{}
}

// first returns the value of the first key that passes a test, or Absent.
func (a *attributes) first(passes func(jsonv.Value) bool, keys ...string) jsonv.Value {
	for _, key := range keys {
		if v := a.find(key); v != nil && passes(*v) {
			return *v
		}
	}
	return jsonv.Value{}
}

func (a *attributes) firstSet(keys ...string) jsonv.Value { return a.first(jsonv.Value.IsSet, keys...) }

func (a *attributes) anyFilled(keys ...string) bool {
	return a.first(jsonv.Value.Filled, keys...).Present()
}

// appendUnder appends the attributes whose keys start with one of some prefixes, in order and without the prefix.
func (a *attributes) appendUnder(members []jsonv.Member, prefixes ...string) []jsonv.Member {
	for i := range a.members {
		for _, prefix := range prefixes {
			if rest, ok := strings.CutPrefix(a.members[i].Key, prefix); ok {
				members = append(members, member(rest, a.members[i].Value))
			}
		}
	}
	return members
}

func (a *attributes) anyUnder(prefix string) bool {
	for i := range a.members {
		if strings.HasPrefix(a.members[i].Key, prefix) {
			return true
		}
	}
	return false
}
