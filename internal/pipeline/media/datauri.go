package media

import (
	"encoding/base64"
	"strconv"
	"strings"
)

const (
	base64Mark = ";base64,"
	// uriEnds are the characters that may follow a data URI.
	uriEnds = "\t\n\r !\"'),.;>?]}"
)

const alphanumerics = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

type charset [256]bool

var (
	wordChars   = alphanumericsAnd("-_")
	headerChars = alphanumericsAnd("/+-._;=%")
	base64Chars = alphanumericsAnd("+/=")
)

func alphanumericsAnd(others string) *charset {
	var set charset
	for _, c := range []byte(alphanumerics + others) {
		set[c] = true
	}
	return &set
}

// replacer is given each medium that is found. It returns the text to put in its place, or "" to leave it.
type replacer func(contentType string, data []byte, source string) string

// dataURIs replaces the data URIs in text, which may be JSON, or JSON inside the strings of JSON.
func (replace replacer) dataURIs(text string) (string, bool) {
	if !strings.Contains(text, base64Mark) {
		return text, false
	}
	var out strings.Builder
	copied := 0
	for at := 0; ; {
		found := strings.Index(text[at:], "data:")
		if found < 0 {
			break
		}
		start := at + found
		at = start + len("data:")
		if continuesWord(text[:start]) {
			continue
		}
		contentType, data, rest := readDataURI(text[at:])
		if data == nil {
			continue
		}
		at = len(text) - len(rest)
		if token := replace(contentType, data, sourceDataURI); token != "" {
			out.WriteString(text[copied:start])
			out.WriteString(token)
			copied = at
		}
	}
	if copied == 0 {
		return text, false
	}
	out.WriteString(text[copied:])
	return out.String(), true
}

// continuesWord reports whether text ends in a way that makes "data:" the end of a longer word.
func continuesWord(text string) bool {
	if text == "" {
		return false
	}
	last := text[len(text)-1]
	for _, width := range []int{len(`\n`), len(`\u0022`)} {
		if len(text) >= width && text[len(text)-width] == '\\' {
			if c, rest := unescape(text[len(text)-width:]); rest == "" {
				last = c
			}
		}
	}
	return wordChars[last]
}

// readDataURI reads what follows "data:". The data is nil unless that is a medium.
// It never reads past a colon, so that no text is read for two URIs.
func readDataURI(text string) (contentType string, data []byte, rest string) {
	header, rest := leadingRun(text, headerChars)
	header, isBase64 := strings.CutSuffix(header, ";base64")
	contentType, parameters, _ := strings.Cut(header, ";")
	rest, hasComma := strings.CutPrefix(rest, ",")
	if !isBase64 || !hasComma || extensions[contentType] == "" {
		return "", nil, ""
	}
	for parameter := range strings.SplitSeq(parameters, ";") {
		if parameters != "" && !strings.Contains(parameter, "=") {
			return "", nil, ""
		}
	}
	payload, rest := leadingRun(rest, base64Chars)
	next, _ := unescape(rest)
	endsCleanly := rest == "" || strings.IndexByte(uriEnds, next) >= 0
	if !endsCleanly || isWrapped(payload, next) {
		return "", nil, ""
	}
	return contentType, decodeBase64(payload), rest
}

// isWrapped reports whether payload looks like the first line of base64 as PEM or MIME wraps it.
// Taking that alone would store a piece of the medium as if it were the whole.
func isWrapped(payload string, next byte) bool {
	isFullLine := (len(payload) == 64 || len(payload) == 76) && !strings.HasSuffix(payload, "=")
	return isFullLine && (next == '\n' || next == '\r')
}

// leadingRun returns the longest start of text whose characters, once unescaped, are all in the set.
func leadingRun(text string, in *charset) (start, rest string) {
	var unescaped []byte
	for {
		n := 0
		for n < len(text) && in[text[n]] {
			n++
		}
		start, rest = text[:n], text[n:]
		c, after := unescape(rest)
		if !in[c] {
			break
		}
		unescaped = append(append(unescaped, start...), c)
		text = after
	}
	if unescaped != nil {
		start = string(append(unescaped, start...))
	}
	return start, rest
}

// unescape returns the first character of text, under any number of layers of JSON escapes, and the rest.
// Encoders of PHP, .NET and Java escape "/", "+" and "=". An escape that is of no interest here gives 0.
func unescape(text string) (c byte, rest string) {
	bare := strings.TrimLeft(text, `\`)
	if bare == "" {
		return 0, ""
	}
	if len(bare) == len(text) {
		return text[0], text[1:]
	}
	if i := strings.IndexByte(`nrt"'/`, bare[0]); i >= 0 {
		return "\n\r\t\"'/"[i], bare[1:]
	}
	if bare[0] == 'u' && len(bare) >= len("u0000") {
		if code, err := strconv.ParseUint(bare[1:5], 16, 7); err == nil {
			return byte(code), bare[5:]
		}
	}
	return 0, bare
}

// decodeBase64 returns nil unless text is standard base64, with or without its padding, of at least one byte.
func decodeBase64(text string) []byte {
	bare := strings.TrimSuffix(strings.TrimSuffix(text, "="), "=")
	data, err := base64.RawStdEncoding.DecodeString(bare)
	// The decoder skips line ends, which would turn a list of words into bytes.
	if err != nil || len(data) == 0 || len(text)%4 == 1 || base64.RawStdEncoding.EncodedLen(len(data)) != len(bare) {
		return nil
	}
	return data
}
