package mask

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"slices"
	"unicode"
)

// mistake is a way of writing a rule that is valid, and that does not match what its author means.
// Such a rule would leak in silence, so it stops the start.
type mistake struct {
	// sign is a regular expression that finds the mistake in a rule's argument.
	sign, remedy string
}

// checker returns a function that refuses an argument with the remedy for its first mistake.
func checker(mistakes []mistake) func(argument string) error {
	signs := make([]*regexp.Regexp, len(mistakes))
	for i, m := range mistakes {
		signs[i] = regexp.MustCompile(m.sign)
	}
	return func(argument string) error {
		for i, sign := range signs {
			if sign.MatchString(argument) {
				return errors.New(mistakes[i].remedy)
			}
		}
		return nil
	}
}

var (
	checkRule    = checker(ruleMistakes)
	checkPattern = checker(patternMistakes)
	checkName    = checker(nameMistakes)
)

const withoutQuotes = "write the rule without quotes or slashes around it; in a pattern, put one that is meant in [ ]"

var ruleMistakes = []mistake{
	{`\s(#|//|--\s|;\s)`, "a comment needs a line of its own, and starts with #; in a pattern, write [#] or [/]/"},
	{
		`[\p{Cf}\x{a0}\x{2000}-\x{200a}\x{202f}]`,
		`the rule has an invisible character; in a pattern, write it as \x{…}`,
	},
	{`^(=|:|=>|->)\s|^=`, "write the rule without = or : after its first word; in a pattern, write [=] or [:]"},
	// These are the strings and the regular expressions of other languages.
	{`^[rRbBuf@]{0,2}(".*"|'.*'|\x60.*\x60|[“”„‘’«].*[“”‘’»])[,;]?$`, withoutQuotes},
	{`^/.*/[,;]?$`, withoutQuotes},
	{`^/.*/[dgimsuvxy]{1,6}[,;]?$`, withoutQuotes + "; to ignore case, start it with (?i)"},
	{
		`^(re\.compile|regexp\.\w+|(new )?Reg[eE]xp?|Pattern\.compile)\(`,
		"write the expression alone, without the code around it",
	},
}

const (
	// flags is what may come before the first character of a pattern. Under m, ^ and $ also match at each line.
	flags         = `^(\(\?[a-zA-Z]+\))?`
	flagsWithoutM = `^(\(\?[isU]+\))?`

	insideLongerText = `with ^ or $ a pattern misses what stands inside a longer text: ` +
		`leave them out, or write \A and \z if that is meant`
	anyText = `* repeats the character before it; for "and whatever follows", write \S+`
)

var patternMistakes = []mistake{
	{
		`(^|[^\\])\\\\([dwsDWS]($|[^\pL])|b[\\\[(]|b$|p[{LN]|[.+)$@-])`,
		`write one backslash, as in \d or \.; for a backslash that is meant, write [\\]`,
	},
	{flags + `\^.*[^\\]\$$`, insideLongerText},
	{flagsWithoutM + `\^`, insideLongerText},
	{flagsWithoutM + `([^(]|\([^?]|\(\?[:P<])(.*[^\\])?\$$`, insideLongerText},

	// These are the wildcards of shells, of SQL and of input forms.
	{`(^|[^\\])[\pL\pN_-]\*$`, anyText},
	{`(^|\])[^\[]*([-_]\*[-_]|@\*\\?\.)`, anyText},
	{`^%\pL.*%$|^\pL[\pL\pN_-]*%$`, `% is no wildcard here; write \S* for any text, or [%] for the sign itself`},
	{`##[-./]##|^#{3,}$|(?i:xxx[-. ]xx)`, `write \d for each digit, as in \d{3}-\d{4}; for the sign itself, write [#]`},

	// These are lists.
	{`^[\pL\pN_-]+(, ?[\pL\pN_-]+)+$|[^\\],$`, "give each pattern its own line; for a comma that is meant, write [,]"},
	{`\S \| \S|[\pL\pN]\| \pL`, "leave out the spaces around |; for a space that is meant, write [ ]"},

	// These are other dialects, and what editors make of a hyphen.
	{flags + `\\<[^/]*$|^[^<]*\\>$`, `for the start or end of a word, write \b; for the signs < and >, no backslash`},
	{`(^|\])[^\[]*[\x{2010}-\x{2015}\x{2212}]`, "the pattern has a long dash; write a hyphen, or put the dash in [ ]"},
	{
		`[^\\]\{(,\d+|\d*\s+\d*,?\s*\d*|\d+,\d*\s+\d*)\}`,
		"write a count without spaces and with its least number, as in {4,6}",
	},
	{`(\]|\\[dws])\\\{\d+(,\d*)?\\\}`, "write a count without backslashes, as in {4}"},
	{
		`(^|[^\[\]\pL\pN_.+-])\[:(alpha|digit|alnum|space|upper|lower|xdigit|word):\]($|[+*?{])`,
		"a named class needs two pairs of brackets, as in [[:digit:]]",
	},
	{`^\(\?[a-zA-Z]+\)\s`, "leave out the space after the flags; if it is meant, write [ ]"},
}

var nameMistakes = []mistake{
	{
		`[*,]|^\.|\.$|\.\.`,
		"a rule has one name, with no * and no dot at either end; it also covers the keys below it",
	},
	{`\s`, "a rule has one name, so give each its own line; for a key with a space, write _, which matches it"},
	{`[\pL\pN]#`, "a comment needs a line of its own, and starts with #"},
	{`[;|^\\()\[\]{}<>?=+&"']|^\$\.|[:$]$`, "a name is keys with dots between them, not an expression or a list"},
}

// checkBoundaries refuses \b beside a letter outside ASCII. To RE2 such a letter is no part of a word, so there is no
// boundary between it and a space.
func checkBoundaries(expression string) error {
	tree, err := syntax.Parse(expression, syntax.Perl)
	if err == nil && hasBoundaryBesideNonASCII(tree) {
		return errors.New(`\b knows only ASCII letters, so leave it out beside any other letter`)
	}
	return nil
}

func hasBoundaryBesideNonASCII(node *syntax.Regexp) bool {
	for i := 1; node.Op == syntax.OpConcat && i < len(node.Sub); i++ {
		left, right := node.Sub[i-1], node.Sub[i]
		if left.Op == syntax.OpWordBoundary && edgeIsNonASCII(right, false) {
			return true
		}
		if right.Op == syntax.OpWordBoundary && edgeIsNonASCII(left, true) {
			return true
		}
	}
	return slices.ContainsFunc(node.Sub, hasBoundaryBesideNonASCII)
}

// edgeIsNonASCII reports whether the author has written a letter outside ASCII for the first or last character of a
// match. A class such as \S has those letters only by being negated, and (?i)[a-z] only by ignoring case.
func edgeIsNonASCII(node *syntax.Regexp, last bool) bool {
	edge := func(length int) int {
		if last {
			return length - 1
		}
		return 0
	}
	isNonASCIILetter := func(c rune) bool {
		const longS, kelvinSign = 'ſ', '\u212a'
		return c > unicode.MaxASCII && unicode.IsLetter(c) && c != longS && c != kelvinSign
	}
	switch node.Op {
	case syntax.OpLiteral:
		return isNonASCIILetter(node.Rune[edge(len(node.Rune))])
	case syntax.OpCharClass:
		return !slices.Contains(node.Rune, unicode.MaxRune) && slices.ContainsFunc(node.Rune, isNonASCIILetter)
	case syntax.OpConcat:
		return edgeIsNonASCII(node.Sub[edge(len(node.Sub))], last)
	default:
		return slices.ContainsFunc(node.Sub, func(sub *syntax.Regexp) bool { return edgeIsNonASCII(sub, last) })
	}
}
