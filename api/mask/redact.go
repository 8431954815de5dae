package mask

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/nocopy"
	"github.com/tracefold/tracefold/internal/rules/otlp"
)

const (
	// marker stands in for whatever the rules remove.
	marker       = "[REDACTED]"
	quotedMarker = `"` + marker + `"`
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
	// paths has the path within the value of each attribute that the walk is in, from the outermost.
	paths []keyPath
}

func (r *redactor) Attribute(at *otlp.Cursor) (key, replacement string) {
	key = r.key(at.Key, &at.Renamed)
	path, hidden := r.enter(r.pathAt(at.Depth-1), at.Key)
	r.paths = append(r.paths[:at.Depth-1], path)
	if !hidden {
		return key, ""
	}
	r.redactions++
	return key, marker
}

func (r *redactor) Text(at *otlp.Cursor, text string) string { return r.text(r.pathAt(at.Depth), text) }

func (r *redactor) pathAt(depth int) keyPath {
	if depth == 0 {
		return nil
	}
	return r.paths[depth-1]
}

// text redacts JSON token by token, so that the JSON stays valid and keeps its spacing. It redacts any other text as
// a whole.
func (r *redactor) text(path keyPath, s string) string {
	trimmed := strings.TrimLeft(s, jsonSpace)
	if trimmed == "" || !strings.ContainsAny(trimmed[:1], `{["-0123456789`) || !json.Valid(nocopy.Bytes(s)) {
		return r.plain(path, s)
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
	return r.document(path, s)
}

// Number ignores a match that starts after the decimal point: many a cost has as many decimals as a card has digits.
func (r *redactor) Number(decimal string) (replacement string) {
	matches := func(text string) bool {
		whole, _, _ := strings.Cut(text, ".")
		return slices.ContainsFunc(r.find(nil, text), func(match byteRange) bool { return match.start <= len(whole) })
	}
	// The tables may hold a number with an exponent written out.
	hasExponent := strings.ContainsAny(decimal, "eE")
	if !matches(decimal) && (!hasExponent || !matches(jsonv.NewString(decimal).Parsed().Text())) {
		return ""
	}
	r.redactions++
	return marker
}

// key redacts a key. It numbers the changed keys after the first, which would otherwise overwrite each other's values.
func (r *redactor) key(key string, renamed *map[string]string) string {
	// A pattern for addresses would take the prefix along, which would move the value out of the metadata.
	own := strings.TrimPrefix(strings.TrimPrefix(key, observationMetadata+"."), traceMetadata+".")
	masked := r.text(nil, own)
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
func (r *redactor) document(path keyPath, s string) string {
	out := splice{source: s}
	var renamed map[string]string
	// objects has the path of each object that is open, from the outermost.
	objects := make([]keyPath, 0, 8)
	var end int
	for at := 0; at < len(s); at = end {
		end = at + 1
		switch c := s[at]; {
		case c == '{':
			objects = append(objects, path)
		case c == '}':
			path = objects[len(objects)-1]
			objects = objects[:len(objects)-1]
		case c == '-' || ('0' <= c && c <= '9'):
			end = valueEnd(s, at)
			if r.Number(s[at:end]) != "" {
				out.replace(at, end, quotedMarker)
			}
		case c == '"':
			end = valueEnd(s, at)
			content := unquote(s[at:end])
			colon := skipSpace(s, end)
			if colon == len(s) || s[colon] != ':' {
				out.replaceString(at, end, content, r.text(path, content))
				continue
			}
			out.replaceString(at, end, content, r.key(content, &renamed))
			var hidden bool
			path, hidden = r.enter(objects[len(objects)-1], content)
			if hidden {
				r.redactions++
				start := skipSpace(s, colon+1)
				end = valueEnd(s, start)
				out.replace(start, end, quotedMarker)
			}
		}
	}
	return out.String()
}

// unquote returns the content of a valid JSON string.
func unquote(quoted string) string {
	if strings.Contains(quoted, `\`) {
		return jsonv.NewString(quoted).Parsed().Str()
	}
	return quoted[1 : len(quoted)-1]
}

// plain redacts text that is not JSON, but may hold some: cut off, inside prose, or as Python prints a dict.
func (r *redactor) plain(path keyPath, s string) string {
	found := r.find(nil, s)
	if len(r.folded) > 0 {
		found = r.namedValues(found, path, s, 0, 0)
	}
	if len(r.patterns) > 0 && strings.Contains(s, `\`) {
		view := unescape(s)
		for _, match := range r.find(nil, view.text) {
			found = append(found, byteRange{view.origin(match.start), view.origin(match.end)})
		}
	}
	slices.SortFunc(found, func(a, b byteRange) int { return a.start - b.start })
	out := splice{source: s}
	for i := 0; i < len(found); {
		// Ranges that overlap get one marker.
		merged := found[i]
		for i++; i < len(found) && found[i].start < merged.end; i++ {
			merged.end = max(merged.end, found[i].end)
		}
		r.redactions++
		out.replace(merged.start, merged.end, marker)
	}
	return out.String()
}

// namedValues appends the values in s[from:] that follow a quoted key with a hidden name and a colon. Where a key
// changes the path, it searches that key's value by itself. depth counts those searches.
func (r *redactor) namedValues(found []byteRange, path keyPath, s string, from, depth int) []byteRange {
	// A key is sought back to the previous colon, since a value with a stray quote may seem to end within that key.
	afterColon := from
	for {
		colon := strings.IndexByte(s[from:], ':')
		if colon < 0 {
			return found
		}
		key, isKey := quotedAtEnd(s[afterColon : from+colon])
		from += colon + 1
		afterColon = from
		start := skipSpace(s, from)
		if !isKey || start == len(s) {
			continue
		}
		inner, hidden := r.enter(path, key)
		if !hidden && bytes.Equal(inner, path) {
			continue
		}
		from = valueEnd(s, start)
		if hidden || depth == maxLayers {
			found = append(found, byteRange{start, from})
		} else {
			found = r.namedValues(found, inner, s[:from], start, depth+1)
		}
	}
}

// quotedAtEnd returns the content of the string in single or double quotes with which a text ends.
func quotedAtEnd(text string) (content string, found bool) {
	text = strings.TrimRight(text, jsonSpace)
	closing := len(text) - 1
	if closing < 0 || !isQuote(text[closing]) {
		return "", false
	}
	opening := strings.LastIndexByte(text[:closing], text[closing])
	return strings.TrimRight(text[opening+1:closing], `\`), opening >= 0
}

// splice is a text with some ranges replaced, from left to right. It copies nothing before the first replacement.
type splice struct {
	source string
	done   int
	out    []byte
}

func (s *splice) replace(start, end int, with string) {
	if s.out == nil {
		s.out = make([]byte, 0, len(s.source)+len(with))
	}
	s.out = append(s.out, s.source[s.done:start]...)
	s.out = append(s.out, with...)
	s.done = end
}

// replaceString replaces a JSON string if its content has changed.
func (s *splice) replaceString(start, end int, content, masked string) {
	if masked != content {
		s.replace(start, end, jsonv.NewString(masked).JSON())
	}
}

func (s *splice) String() string {
	if s.out == nil {
		return s.source
	}
	return string(s.out) + s.source[s.done:]
}
