package mask

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/tracefold/tracefold/internal/base/nocopy"
	"github.com/tracefold/tracefold/internal/rules/otlp"

	"github.com/tracefold/tracefold/internal/base/jsonv"
)

const (
	// marker stands in for whatever the rules remove.
	marker = "[REDACTED]"
	// maxLayers is how often JSON may be wrapped in a string of JSON. What lies deeper is removed unread.
	maxLayers = 16
	jsonSpace = " \t\r\n"
)

// redactor applies the rules to one request. It is an otlp.Redactor.
type redactor struct {
	*Rules
	redactions int
	// layers counts the strings of JSON around the text that is being read.
	layers int
}

func (r *redactor) Attribute(at *otlp.Cursor) (key, replacement string) {
	key = r.key(at.Key, &at.Renamed)
	if !r.hides(at.Key) {
		return key, ""
	}
	r.redactions++
	return key, marker
}

func (r *redactor) Text(_ *otlp.Cursor, text string) string { return r.text(text) }

// text redacts JSON token by token, so that the JSON stays valid and keeps its spacing. It redacts any other text as
// a whole.
func (r *redactor) text(s string) string {
	trimmed := strings.TrimLeft(s, jsonSpace)
	if trimmed == "" || !strings.ContainsAny(trimmed[:1], `{["-0123456789`) || !json.Valid(nocopy.Bytes(s)) {
		return r.plain(s)
	}
	if !strings.ContainsAny(trimmed[:1], `{["`) {
		return cmp.Or(r.Number(strings.TrimRight(trimmed, jsonSpace)), s)
	}
	if r.layers == maxLayers {
		r.redactions++
		return marker
	}
	r.layers++
	defer func() { r.layers-- }()
	return r.document(s)
}

// Number ignores a match that starts after the decimal point: many a cost has as many decimals as a card has digits.
func (r *redactor) Number(decimal string) (replacement string) {
	matches := func(text string) bool {
		whole, _, _ := strings.Cut(text, ".")
		return slices.ContainsFunc(r.find(nil, text), func(match stretch) bool { return match.start <= len(whole) })
	}
	// The tables may hold a number with an exponent written out.
	if !matches(decimal) && (!strings.ContainsAny(decimal, "eE") || !matches(jsonv.NewString(decimal).Parsed().Text())) {
		return ""
	}
	r.redactions++
	return marker
}

// key redacts a key. It numbers the changed keys after the first, which would otherwise overwrite each other's values.
func (r *redactor) key(key string, renamed *map[string]string) string {
	// The prefix stays, or a pattern for addresses would take it along, and the value would leave the metadata.
	own := strings.TrimPrefix(strings.TrimPrefix(key, observationMetadata+"."), traceMetadata+".")
	masked := r.text(own)
	if masked == own {
		return key
	}
	masked = key[:len(key)-len(own)] + masked
	if before, known := (*renamed)[key]; known {
		return before
	}
	if *renamed == nil {
		*renamed = map[string]string{}
	} else {
		masked += "#" + strconv.Itoa(len(*renamed)+1)
	}
	(*renamed)[key] = masked
	return masked
}

// document redacts valid JSON. It reads the text and not a tree, which would hide the first value of a repeated key.
func (r *redactor) document(s string) string {
	out := splice{source: s}
	var renamed map[string]string
	var end int
	for at := 0; at < len(s); at = end {
		switch c := s[at]; {
		case c == '"':
			end = valueEnd(s, at)
			content := s[at+1 : end-1]
			if strings.Contains(content, `\`) {
				content = jsonv.NewString(s[at:end]).Parsed().Str()
			}
			next := skipSpace(s, end)
			isKey := next < len(s) && s[next] == ':'
			var masked string
			if isKey {
				masked = r.key(content, &renamed)
			} else {
				masked = r.text(content)
			}
			if masked != content {
				out.replace(at, end, jsonv.NewString(masked).JSON())
			}
			if isKey && r.hides(content) {
				r.redactions++
				start := skipSpace(s, next+1)
				end = valueEnd(s, start)
				out.replace(start, end, `"`+marker+`"`)
			}
		case c == '-' || ('0' <= c && c <= '9'):
			end = valueEnd(s, at)
			if r.Number(s[at:end]) != "" {
				out.replace(at, end, `"`+marker+`"`)
			}
		default:
			end = at + 1
		}
	}
	return out.String()
}

// plain redacts text that is not JSON, but may hold some: cut off, inside prose, or as Python prints a dict.
func (r *redactor) plain(s string) string {
	found := r.namedValues(r.find(nil, s), s)
	if len(r.patterns) > 0 && strings.Contains(s, `\`) {
		view := unescape(s)
		for _, match := range r.find(nil, view.text) {
			found = append(found, stretch{view.origin(match.start), view.origin(match.end)})
		}
	}
	if len(found) == 0 {
		return s
	}
	slices.SortFunc(found, func(a, b stretch) int { return a.start - b.start })
	out := splice{source: s}
	for i := 0; i < len(found); {
		whole := found[i]
		for i++; i < len(found) && found[i].start < whole.end; i++ {
			whole.end = max(whole.end, found[i].end)
		}
		r.redactions++
		out.replace(whole.start, whole.end, marker)
	}
	return out.String()
}

// namedValues appends the values that follow a quoted key with a hidden name and a colon.
func (r *redactor) namedValues(found []stretch, s string) []stretch {
	for from := 0; len(r.names) > 0; {
		colon := strings.IndexByte(s[from:], ':')
		if colon < 0 {
			break
		}
		before := strings.TrimRight(s[from:from+colon], jsonSpace)
		from += colon + 1
		if before == "" || !isQuote(before[len(before)-1]) {
			continue
		}
		before, quote := before[:len(before)-1], before[len(before)-1]
		opening := strings.LastIndexByte(before, quote)
		if start := skipSpace(s, from); opening >= 0 && start < len(s) && r.hides(strings.TrimRight(before[opening+1:], `\`)) {
			from = valueEnd(s, start)
			found = append(found, stretch{start, from})
		}
	}
	return found
}

// splice is a text with some parts replaced, from left to right. It copies nothing until the first is.
type splice struct {
	source string
	done   int
	out    []byte
}

func (s *splice) replace(start, end int, with string) {
	if s.out == nil {
		s.out = make([]byte, 0, len(s.source)+len(with))
	}
	s.out, s.done = append(append(s.out, s.source[s.done:start]...), with...), end
}

func (s *splice) String() string {
	if s.out == nil {
		return s.source
	}
	return string(s.out) + s.source[s.done:]
}
