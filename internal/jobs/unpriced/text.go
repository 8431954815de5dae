package unpriced

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Escape returns a tenant's text as it is shown, and as commands take it. Text that could act on a terminal, hide a
// part of itself or pass for a flag becomes a double-quoted string with backslash escapes. Other text stays as it is.
func Escape(text string) string {
	plain := utf8.ValidString(text) &&
		!strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) &&
		strings.TrimSpace(text) == text &&
		!strings.HasPrefix(text, `"`) &&
		!strings.HasPrefix(text, "-")
	if plain {
		return text
	}
	return strconv.Quote(text)
}

// Unescape undoes Escape.
func Unescape(shown string) string {
	text, err := strconv.Unquote(shown)
	if err != nil || !strings.HasPrefix(shown, `"`) {
		return shown
	}
	return text
}

var isPlainWord = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_./:@=+-]*$`).MatchString

// shellWord quotes printable text as one argument of a POSIX shell.
func shellWord(text string) string {
	if isPlainWord(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// exactPattern returns a pattern of printable characters that matches one name, in any letter case.
func exactPattern(name string) string {
	var pattern strings.Builder
	for _, r := range name {
		switch {
		case strconv.IsPrint(r):
			pattern.WriteString(regexp.QuoteMeta(string(r)))
		case r <= 0xffff:
			fmt.Fprintf(&pattern, `\u%04x`, r)
		default:
			fmt.Fprintf(&pattern, `\U%08x`, r)
		}
	}
	return "(?i)^" + pattern.String() + "$"
}
