package filter

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	// maxWords is how many of a value's words the operator matches looks for.
	maxWords = 64
	// maxPatternRunes bounds the text for which a pattern is made. A longer one is looked for only as it was typed.
	maxPatternRunes = 1000
	// WidestEscape is the most characters that stand for one: a surrogate pair in JSON inside JSON.
	WidestEscape = len(`\\ud83d\\ude00`)
)

// Spelling is one way in which a stored text can meet a condition. Both the words and the pattern or
// literal must be found.
type Spelling struct {
	// Words are what a text index can look for. The text has, as a whole token, one of the forms of each.
	Words [][]string
	// Pattern is a regular expression in RE2's syntax, which Go and ClickHouse share. If it is empty, the
	// condition's operator compares the text with Literal.
	Pattern, Literal string
}

// Spellings returns the ways in which an input, an output or a value of metadata can meet a condition: as it was
// typed, or with the escapes of JSON, which is how Python stores all that is not ASCII. For the operator
// does not contain, they are those of contains.
//
// With ignoreCase they apply to a text whose ASCII letters are in lower case, as in the indexes of input and output.
func Spellings(c Condition, ignoreCase bool) []Spelling {
	s := search{operator: c.Operator, phrase: c.Text, ignoreCase: ignoreCase}
	if ignoreCase {
		s.phrase = LowerASCII(s.phrase)
	}
	if utf8.RuneCountInString(s.phrase) > maxPatternRunes {
		s.ignoreCase = false
		return []Spelling{s.typed()}
	}
	if s.operator != Matches && isASCII(s.phrase) {
		return []Spelling{s.typed()}
	}
	return []Spelling{s.typed(), s.escaped()}
}

type search struct {
	operator   Operator
	phrase     string
	ignoreCase bool
}

// typed is the phrase without escapes. An index knows no letter case beyond ASCII, so each word is looked up
// as it was typed, in lower case, in upper case and with a capital.
func (s search) typed() Spelling {
	spelling := Spelling{Literal: s.phrase}
	if s.operator != Matches {
		return spelling
	}
	hasCases := s.ignoreCase && !isASCII(s.phrase)
	for word := range strings.FieldsFuncSeq(s.phrase, isSeparator) {
		forms := []string{word}
		if hasCases {
			forms = usualCases(word)
		}
		spelling.addWord(forms)
	}
	if hasCases {
		for _, r := range s.phrase {
			spelling.Pattern += alternatives(s.cases(r), literalRune)
		}
	}
	return spelling
}

func (s *Spelling) addWord(forms []string) {
	isKnown := slices.ContainsFunc(s.Words, func(known []string) bool { return slices.Equal(known, forms) })
	if !isKnown && len(s.Words) < maxWords {
		s.Words = append(s.Words, forms)
	}
}

func usualCases(word string) []string {
	lower := strings.ToLower(word)
	first, size := utf8.DecodeRuneInString(lower)
	capital := string(unicode.ToTitle(first)) + lower[size:]
	forms := []string{word, lower, LowerASCII(strings.ToUpper(word)), LowerASCII(capital)}
	slices.Sort(forms)
	return slices.Compact(forms)
}

// cases returns the characters that count as r. An ASCII letter is in lower case on both sides already.
func (s search) cases(r rune) []rune {
	found := []rune{r}
	if !s.ignoreCase || r < utf8.RuneSelf {
		return found
	}
	for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
		if other >= utf8.RuneSelf {
			found = append(found, other)
		}
	}
	return found
}

// escaped is the phrase inside a string of JSON, or of JSON inside JSON as in a tool call's arguments.
func (s search) escaped() Spelling {
	runes := []rune(s.phrase)
	var pattern strings.Builder
	if s.operator == Equal || s.operator == StartsWith {
		pattern.WriteString("^")
	}
	if s.operator == Matches && joinsWord(runes[0]) {
		pattern.WriteString(`(?:^|[^[:alnum:]\x{80}-\x{10ffff}]|\\[nrt]|\\` + escapedBoundary() + ")")
	}
	for _, r := range runes {
		pattern.WriteString(alternatives(s.cases(r), escapedRune))
	}
	if s.operator == Equal || s.operator == EndsWith {
		pattern.WriteString(`\z`)
	}
	endsWord := s.operator == Matches && joinsWord(runes[len(runes)-1])
	if endsWord {
		pattern.WriteString(`(?:\z|[^[:alnum:]\\\x{80}-\x{10ffff}]|\\+(?:[^u\\]|` + escapedBoundary() + "))")
	}
	spelling := Spelling{Pattern: pattern.String()}
	// Only input and output ignore case, and only they have an index that a search can use.
	if s.ignoreCase {
		s.addEscapedWords(&spelling, endsWord)
	}
	return spelling
}

// addEscapedWords adds the tokens that an index makes of the escaped phrase. A backslash begins a new one, so
// Gr\u00f6\u00dfe is gr, u00f6 and u00dfe.
func (s search) addEscapedWords(spelling *Spelling, endsWord bool) {
	// The last of tokens is the one that is being read. Each is a list of its forms.
	tokens := [][]string{{""}}
	for _, r := range s.phrase {
		switch {
		case !isSeparator(r) && r < utf8.RuneSelf:
			for i := range tokens[len(tokens)-1] {
				tokens[len(tokens)-1][i] += string(r)
			}
		case r >= utf8.RuneSelf || r < ' ':
			tokens = append(tokens, s.escapeTokens(r)...)
		default:
			tokens = append(tokens, []string{""})
		}
	}
	// In a script without spaces, the last token may go on after the phrase.
	if !endsWord {
		tokens = tokens[:len(tokens)-1]
	}
	// The first token may have the end of another escape before it. It serves only if there is no other.
	for _, forms := range tokens[min(1, len(tokens)):] {
		if forms[0] != "" {
			spelling.addWord(forms)
		}
	}
	if len(spelling.Words) == 0 && len(tokens) > 0 && tokens[0][0] != "" {
		first := tokens[0][0]
		spelling.addWord([]string{first, "n" + first, "r" + first, "t" + first})
	}
}

// escapeTokens returns the forms of each token that the escape of r begins. A surrogate pair begins two.
func (s search) escapeTokens(r rune) [][]string {
	tokens := make([][]string, len(escapes(r)))
	for _, each := range s.cases(r) {
		for i, escape := range escapes(each) {
			tokens[i] = append(tokens[i], escape)
		}
	}
	return tokens
}

var shortEscapes = map[rune]string{'\b': "b", '\f': "f", '\n': "n", '\r': "r", '\t': "t"}

// escapes returns what follows each backslash in the escape of r.
func escapes(r rune) (found []string) {
	if short := shortEscapes[r]; short != "" {
		return []string{short}
	}
	for _, unit := range utf16.AppendRune(nil, r) {
		found = append(found, fmt.Sprintf("u%04x", unit))
	}
	return found
}

func literalRune(r rune) string { return regexp.QuoteMeta(string(r)) }

func escapedRune(r rune) (pattern string) {
	switch {
	case r == '"':
		return `\\{0,3}"`
	case r == '\\':
		return `\\{1,4}`
	case r >= ' ' && r < utf8.RuneSelf:
		return literalRune(r)
	}
	for _, escape := range escapes(r) {
		// Hex digits come in either case.
		pattern += `\\{1,2}` + escape[:1] + hexLetter.ReplaceAllStringFunc(escape[1:], func(letter string) string {
			return "[" + letter + strings.ToUpper(letter) + "]"
		})
	}
	if r < ' ' {
		// Between the values of JSON that is laid out on several lines, white space is not escaped.
		return fmt.Sprintf(`(?:\x{%x}|%s)`, r, pattern)
	}
	return pattern
}

var hexLetter = regexp.MustCompile("[a-f]")

func alternatives(runes []rune, spell func(rune) string) string {
	if len(runes) == 1 {
		return spell(runes[0])
	}
	patterns := make([]string, len(runes))
	for i, r := range runes {
		patterns[i] = spell(r)
	}
	return "(?:" + strings.Join(patterns, "|") + ")"
}

// alphabetsEnd is where Unicode's alphabets end, and punctuation, symbols and the East Asian scripts begin.
const alphabetsEnd = 0x2000

// joinsWord reports whether r makes one word with its neighbours. The characters of a script that puts no spaces
// between its words do not, or no word could be found in a sentence.
func joinsWord(r rune) bool {
	if r >= alphabetsEnd || unicode.In(r, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar, unicode.Tibetan) {
		return false
	}
	return unicode.In(r, unicode.Letter, unicode.Mark, unicode.Digit)
}

// escapedBoundary is a pattern for what follows the backslash in the escape of a character that joins no word.
var escapedBoundary = sync.OnceValue(func() string {
	patterns := []string{"[2-9a-f][0-9a-f]{3}"}
	for block := rune(0); block < alphabetsEnd; block += 16 {
		lastDigits := ""
		for r := block; r < block+16; r++ {
			isAssigned := unicode.IsGraphic(r) || unicode.In(r, unicode.Cc, unicode.Cf)
			if isAssigned && !joinsWord(r) {
				lastDigits += fmt.Sprintf("%x", r-block)
			}
		}
		if lastDigits != "" {
			patterns = append(patterns, fmt.Sprintf("%03x[%s]", block/16, lastDigits))
		}
	}
	return "u(?i:" + strings.Join(patterns, "|") + ")"
})

// searcher returns the test in memory that Spellings describes.
func searcher(c Condition, ignoreCase bool) func(string) bool {
	wanted := c.Operator != DoesNotContain
	var tests []func(string) bool
	for _, spelling := range Spellings(c, ignoreCase) {
		tests = append(tests, spelling.test(c.Operator))
	}
	return func(text string) bool {
		if ignoreCase {
			text = LowerASCII(text)
		}
		return slices.ContainsFunc(tests, func(holds func(string) bool) bool { return holds(text) }) == wanted
	}
}

func (s Spelling) test(operator Operator) func(string) bool {
	if operator == Matches || operator == DoesNotContain {
		operator = Contains
	}
	holds := Condition{Operator: operator, Text: s.Literal}.holdsForText
	if s.Pattern != "" {
		holds = regexp.MustCompile(s.Pattern).MatchString
	}
	return func(text string) bool { return holds(text) && hasWords(text, s.Words) }
}

func hasWords(text string, words [][]string) bool {
	missing := slices.Clone(words)
	for token := range strings.FieldsFuncSeq(text, isSeparator) {
		if len(missing) == 0 {
			break
		}
		missing = slices.DeleteFunc(missing, func(forms []string) bool { return slices.Contains(forms, token) })
	}
	return len(missing) == 0
}

// isSeparator is the rule of ClickHouse's text indexes: all beyond ASCII is part of a word.
func isSeparator(r rune) bool {
	return r < utf8.RuneSelf && !unicode.IsLetter(r) && !unicode.IsDigit(r)
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}
