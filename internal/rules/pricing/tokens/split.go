package tokens

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// The makers define the pieces of a text by regular expressions with look-ahead, which Go's regexp lacks and a
// backtracking engine runs many times slower than the merging. The split functions follow them, branch by branch.

// class is a set of kinds of character.
type class uint8

const (
	upper    class = 1 << iota // Lu and Lt
	lower                      // Ll
	caseless                   // Lm and Lo
	mark
	digit
	newline // \r and \n
	blank   // other white space
	other

	letter = upper | lower | caseless
	space  = newline | blank
	symbol = mark | other
	// lead is what may stand before the letters of a word.
	lead = blank | symbol
)

func classify(r rune) class {
	switch {
	case unicode.IsLower(r):
		return lower
	case unicode.IsUpper(r) || unicode.IsTitle(r):
		return upper
	case unicode.IsLetter(r):
		return caseless
	case unicode.IsNumber(r):
		return digit
	case unicode.IsMark(r):
		return mark
	case r == '\r' || r == '\n':
		return newline
	case unicode.IsSpace(r):
		return blank
	default:
		return other
	}
}

var asciiClasses = func() (classes [utf8.RuneSelf]class) {
	for r := range rune(utf8.RuneSelf) {
		classes[r] = classify(r)
	}
	return classes
}()

// at returns the class of the character at byte i and where it ends. Past the end, the class is empty.
func at(text string, i int) (c class, end int) {
	if i >= len(text) {
		return 0, i
	}
	if text[i] < utf8.RuneSelf {
		return asciiClasses[text[i]], i + 1
	}
	r, size := utf8.DecodeRuneInString(text[i:])
	return classify(r), i + size
}

// run returns the end of the characters of a class that start at byte i.
func run(text string, i int, of class) int {
	for {
		c, end := at(text, i)
		if c&of == 0 {
			return i
		}
		i = end
	}
}

// contraction returns the length of a leading 's, 't, 're, 've, 'm, 'll or 'd, or 0.
func contraction(text string, anyCase bool) int {
	if text == "" || text[0] != '\'' {
		return 0
	}
	// The long s is the one letter beyond ASCII that folds to any of these.
	for _, ending := range [...]string{"'s", "'t", "'re", "'ve", "'m", "'ll", "'d", "'ſ"} {
		start := text[:min(len(ending), len(text))]
		sameInAnyCase := anyCase && strings.EqualFold(start, ending) && len(start) == len(ending)
		if sameInAnyCase || (start == ending && ending != "'ſ") {
			return len(ending)
		}
	}
	return 0
}

// spaces returns the white space at the start of text, less its last character if a word follows that can take it.
func spaces(text string) int {
	end := run(text, 0, space)
	if _, last := utf8.DecodeLastRuneInString(text[:end]); end < len(text) && end > last {
		return end - last
	}
	return end
}

func skipSpace(text string) int {
	if text[0] == ' ' {
		return 1
	}
	return 0
}

// splitGPT2 cuts off a contraction, a run of letters, digits or symbols after an optional space, or white space.
func splitGPT2(text string) int {
	if n := contraction(text, false); n > 0 {
		return n
	}
	start := skipSpace(text)
	c, _ := at(text, start)
	for _, kind := range [...]class{letter, digit, symbol} {
		if c&kind != 0 {
			return run(text, start, kind)
		}
	}
	return spaces(text)
}

// splitCl100k cuts off a contraction, letters with the character before them, or what splitNonWord does.
func splitCl100k(text string) int {
	if n := contraction(text, true); n > 0 {
		return n
	}
	c, start := at(text, 0)
	if c&lead == 0 {
		start = 0
	}
	if end := run(text, start, letter); end > start {
		return end
	}
	return splitNonWord(text, "\r\n")
}

// splitO200k cuts off a word with the character before it and any contraction, or what splitNonWord does.
// A word ends where lower case turns to upper.
func splitO200k(text string) int {
	first, start := at(text, 0)
	if first&lead == 0 {
		start = 0
	}
	// Caseless letters and marks count as either case. lowerEnd is the end of the last of them among the capitals.
	upperEnd, lowerEnd := start, 0
	if first == mark {
		lowerEnd = start
	}
	c, next := at(text, start)
	for ; c&(upper|caseless|mark) != 0; c, next = at(text, next) {
		upperEnd = next
		if c != upper {
			lowerEnd = next
		}
	}
	var end int
	switch {
	case c == lower:
		end = run(text, upperEnd, lower|caseless|mark)
	case lowerEnd > 0:
		end = lowerEnd
	case upperEnd > start:
		end = upperEnd
	default:
		return splitNonWord(text, "\r\n/")
	}
	return end + contraction(text[end:], true)
}

// splitNonWord cuts off up to three digits, or symbols after an optional space and with any trailers,
// or white space up to its last line end, or other white space.
func splitNonWord(text, trailers string) int {
	end := 0
	for range 3 {
		if c, next := at(text, end); c == digit {
			end = next
		}
	}
	if end > 0 {
		return end
	}
	start := skipSpace(text)
	if end := run(text, start, symbol); end > start {
		return len(text) - len(strings.TrimLeft(text[end:], trailers))
	}
	if last := strings.LastIndexAny(text[:run(text, 0, space)], "\r\n"); last >= 0 {
		return last + 1
	}
	return spaces(text)
}
