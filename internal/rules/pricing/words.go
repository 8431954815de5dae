package pricing

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// quotes are the quotation marks that people type, and that editors put in their place.
const quotes = "\"'`“”„‘’«»"

var (
	quotedText = regexp.MustCompile(`^[` + quotes + `]([^` + quotes + `]+)[` + quotes + `]$`)
	// listWord matches quoted text, or a word that ends at a space, a comma or a semicolon.
	listWord = regexp.MustCompile(`[` + quotes + `][^` + quotes + `]+[` + quotes + `]|[^\s\pZ,;]+`)
	// trailingComment matches from a # or a // that stands as a word, or a # that starts one.
	trailingComment = regexp.MustCompile(`[\s\pZ](#|//[\s\pZ]).*`)
)

// unquote takes the quotation marks off text that has them around it.
func unquote(text string) (inner string, quoted bool) {
	first, _ := utf8.DecodeRuneInString(text)
	if strings.ContainsRune(quotes, first) {
		if parts := quotedText.FindStringSubmatch(text); parts != nil {
			return parts[1], true
		}
	}
	return text, false
}

func cutWord(text string) (word, rest string) {
	text = strings.TrimSpace(text)
	end := strings.IndexFunc(text, unicode.IsSpace)
	if end < 0 {
		return text, ""
	}
	return text[:end], strings.TrimSpace(text[end:])
}

// listWords splits a list of keys or values. Quoted ones keep their quotation marks.
func listWords(text string) []string {
	isPlain := !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf || r == ',' || r == ';' })
	if isPlain && !strings.ContainsAny(text, "\"'`") {
		return strings.Fields(text)
	}
	return listWord.FindAllString(text, -1)
}

// withoutComment drops the comment at the end of a line. A # between quotation marks starts none.
func withoutComment(line string) string {
	if !strings.Contains(line, "#") && !strings.Contains(line, "//") {
		return line
	}
	searchFrom := 0
	for {
		found := trailingComment.FindStringIndex(line[searchFrom:])
		if found == nil {
			return line
		}
		start := searchFrom + found[0]
		closing := strings.Index(line[start:], `"`)
		if strings.Count(line[searchFrom:start], `"`)%2 == 0 || closing < 0 {
			return line[:start]
		}
		searchFrom = start + closing + 1
	}
}

// quoteIfNeeded writes a name, key or value so that it reads back as one.
func quoteIfNeeded(text string, needed bool) string {
	if needed || strings.HasPrefix(text, "#") || withoutComment(text) != text {
		return `"` + text + `"`
	}
	return text
}
