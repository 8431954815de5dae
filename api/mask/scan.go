package mask

import (
	"sort"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

func isQuote(c byte) bool { return c == '"' || c == '\'' }

func skipSpace(s string, at int) int { return len(s) - len(strings.TrimLeft(s[at:], jsonSpace)) }

func skipBackslashes(s string, at int) int { return len(s) - len(strings.TrimLeft(s[at:], `\`)) }

// valueEnd returns the end of the value that starts at s[at], or of s if the value is cut off. Beyond JSON, it takes
// single quotes, and quotes that are escaped because the whole is in a string.
func valueEnd(s string, at int) int {
	for depth := 0; at < len(s); {
		next := skipBackslashes(s, at)
		if next == len(s) {
			break
		}
		switch c := s[next]; {
		case isQuote(c):
			at = quotedEnd(s, next, next-at)
		case c == '{' || c == '[' || c == '(':
			depth++
			at = next + 1
		case depth > 0 && (c == '}' || c == ']' || c == ')'):
			depth--
			at = next + 1
		case depth == 0 && strings.IndexByte(",}]"+jsonSpace, c) >= 0:
			return next
		default:
			at = next + 1
			continue
		}
		if depth == 0 {
			return at
		}
	}
	return len(s)
}

// quotedEnd returns the end of the string whose opening quote is s[at] and has escapes backslashes before it.
// The closing quote has as many, after those of any escaped backslashes.
func quotedEnd(s string, at, escapes int) int {
	quote := s[at]
	for at++; ; {
		length := strings.IndexByte(s[at:], quote)
		if length < 0 {
			return len(s)
		}
		backslashes := length - len(strings.TrimRight(s[at:at+length], `\`))
		at += length + 1
		if backslashes%(2*escapes+2) == escapes {
			return at
		}
	}
}

// unescaped is a text whose escapes have been read.
type unescaped struct {
	text string
	// ends has the end of each escape, in text and in the original.
	ends [][2]int
}

// unescape reads a run of backslashes as one, which undoes any number of layers of escaping at once.
func unescape(s string) (u unescaped) {
	out := make([]byte, 0, len(s))
	for at := 0; ; {
		plain := strings.IndexByte(s[at:], '\\')
		if plain < 0 {
			u.text = string(append(out, s[at:]...))
			return u
		}
		out = append(out, s[at:at+plain]...)
		var c rune
		c, at = escapeAt(s, at+plain)
		if utf16.IsSurrogate(c) && strings.HasPrefix(s[at:], `\`) {
			if low, end := escapeAt(s, at); utf16.IsSurrogate(low) {
				c, at = utf16.DecodeRune(c, low), end
			}
		}
		out = utf8.AppendRune(out, c)
		u.ends = append(u.ends, [2]int{len(out), at})
	}
}

// escapeAt reads the escape whose first backslash is s[at]. Backslashes that start none are one backslash.
func escapeAt(s string, at int) (c rune, end int) {
	at = skipBackslashes(s, at)
	if at == len(s) {
		return '\\', at
	}
	if i := strings.IndexByte(`"'/bfnrt`, s[at]); i >= 0 {
		return rune("\"'/\b\f\n\r\t"[i]), at + 1
	}
	if s[at] == 'u' && at+5 <= len(s) {
		if n, err := strconv.ParseUint(s[at+1:at+5], 16, 16); err == nil {
			return rune(n), at + 5
		}
	}
	return '\\', at
}

// origin turns an offset between two characters of the text into the same offset in the original.
func (u *unescaped) origin(at int) int {
	passed := sort.Search(len(u.ends), func(i int) bool { return u.ends[i][0] > at })
	if passed == 0 {
		return at
	}
	return at - u.ends[passed-1][0] + u.ends[passed-1][1]
}
