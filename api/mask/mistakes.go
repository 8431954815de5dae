package mask

import (
	"errors"
	"regexp"
)

// mistake is a way of writing a rule that is valid, and that does not match what its author means.
// Such a rule would leak in silence, so it stops the start.
type mistake struct {
	sign   *regexp.Regexp
	remedy string
}

func mistakeOf(sign, remedy string) mistake { return mistake{regexp.MustCompile(sign), remedy} }

func check(argument string, mistakes []mistake) error {
	for _, m := range mistakes {
		if m.sign.MatchString(argument) {
			return errors.New(m.remedy)
		}
	}
	return nil
}

const withoutQuotes = "write the rule without quotes or slashes around it; in a pattern, put one that is meant in [ ]"

var ruleMistakes = []mistake{
	mistakeOf(`\s(#|//|--\s|;\s)`, "a comment needs a line of its own, and starts with #; in a pattern, write [#] or [/]/"),
	mistakeOf(`[\p{Cf}\x{a0}\x{2000}-\x{200a}\x{202f}]`, `the rule has an invisible character; in a pattern, write it as \x{…}`),
	mistakeOf(`^(=|:|=>|->)\s|^=`, "write the rule without = or : after its first word; in a pattern, write [=] or [:]"),
	// These are the strings and the regular expressions of other languages.
	mistakeOf(`^[rRbBuf@]{0,2}(".*"|'.*'|`+"`.*`"+`|[“”„‘’«].*[“”‘’»])[,;]?$`, withoutQuotes),
	mistakeOf(`^/.*/[,;]?$`, withoutQuotes),
	mistakeOf(`^/.*/[dgimsuvxy]{1,6}[,;]?$`, withoutQuotes+"; to ignore case, start it with (?i)"),
	mistakeOf(`^(re\.compile|regexp\.\w+|(new )?Reg[eE]xp?|Pattern\.compile)\(`, "write the expression alone, without the code around it"),
}

var patternMistakes = []mistake{
	mistakeOf(`(^|[^\\])\\\\([dwsDWS]($|[^\pL])|b[\\\[(]|b$|p[{LN])`,
		`write one backslash, as in \d; for a backslash that is meant, write [\\]`),
	mistakeOf(`^(\(\?[a-zA-Z]+\))?\^.*[^\\]\$$`,
		`between ^ and $ a pattern misses all that stands inside a longer text: leave them out, or write \A and \z if that is meant`),
	mistakeOf(`(^|[^\\])[\pL\pN_-]\*$`, `* repeats the character before it; for "and whatever follows", write \S+`),
	mistakeOf(`[^\\]\{(,\d+|\d*\s+\d*,?\s*\d*|\d+,\d*\s+\d*)\}`, "write a count without spaces and with its least number, as in {4,6}"),
	mistakeOf(`(\]|\\[dws])\\\{\d+(,\d*)?\\\}`, "write a count without backslashes, as in {4}"),
	mistakeOf(`(^|[^\[\]\pL\pN_.+-])\[:(alpha|digit|alnum|space|upper|lower|xdigit|word):\]($|[+*?{])`,
		"a named class needs two pairs of brackets, as in [[:digit:]]"),
	mistakeOf(`^\(\?[a-zA-Z]+\)\s`, "leave out the space after the flags; if it is meant, write [ ]"),
}

var nameMistakes = []mistake{
	mistakeOf(`[*,]|^\.|\.$|\.\.`, "a rule has one name, with no * and no dot at either end; it also covers the keys below it"),
	mistakeOf(`\s`, "a rule has one name, so give each its own line; for a key with a space, write _, which matches it"),
	mistakeOf(`[;|^\\()\[\]{}<>?=+&"']|^\$\.|[:$]$`, "a name is one key as it is written, not an expression, a path or a list"),
}
