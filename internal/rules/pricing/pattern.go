package pricing

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
)

// compilePattern compiles a regular expression written for Postgres or for JavaScript. It runs in linear time.
func compilePattern(pattern string, caseSensitive bool) (*regexp.Regexp, error) {
	translated, err := translate(pattern)
	if err != nil {
		return nil, err
	}
	if !caseSensitive {
		translated = "(?i)" + translated
	}
	return regexp.Compile(translated)
}

// parsePattern returns the syntax tree of what compilePattern would compile, or an error for the pattern's author.
func parsePattern(pattern string) (*syntax.Regexp, error) {
	translated, err := translate(pattern)
	if err != nil {
		return nil, err
	}
	tree, err := syntax.Parse(translated, syntax.Perl)
	if invalid, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, fmt.Errorf("is not a valid regular expression: %s: `%s`", invalid.Code, invalid.Expr)
	}
	return tree, err
}

// steps estimates the size of a pattern's program, which sets its memory and its time for each character.
func steps(tree *syntax.Regexp) int {
	n := 1
	if tree.Op == syntax.OpLiteral {
		n = len(tree.Rune)
	}
	for _, sub := range tree.Sub {
		n += steps(sub)
	}
	if tree.Op == syntax.OpRepeat {
		n *= max(tree.Min, tree.Max, 1)
	}
	return n
}

// nestsRepeats reports whether an unbounded repeat holds another, as in (a+)+.
func nestsRepeats(tree *syntax.Regexp, inRepeat bool) bool {
	repeats := tree.Op == syntax.OpStar || tree.Op == syntax.OpPlus || (tree.Op == syntax.OpRepeat && tree.Max < 0)
	return (repeats && inRepeat) ||
		slices.ContainsFunc(tree.Sub, func(sub *syntax.Regexp) bool { return nestsRepeats(sub, inRepeat || repeats) })
}

var (
	// jsLiteral matches /^pattern/ and /pattern/i. Other text between slashes may be meant as a path.
	jsLiteral = regexp.MustCompile(`^/(?:(\^.*)/[gu]*|(.+)/[gu]*(i)[gu]*)$`)
	// postgresOptions matches the options that may open a pattern in Postgres.
	postgresOptions = regexp.MustCompile(`^\(\?([cimnpqstwx]+)\)`)
	// token matches what is translated as one: an escape, a bracket expression, a comment, the start of a look-around,
	// or a character.
	token = regexp.MustCompile(`(?s)\[\[:[<>]:\]\]|\[\^?\]?(?:\[:\w+:\]|` + escape + `|[^\]])*\]?|` + escape +
		`|\(\?#[^)]*\)?|\(\?<?[=!]|.`)
	escapes = regexp.MustCompile(`(?s)` + escape)
)

const escape = `\\(?:u[[:xdigit:]]{4}|u\{[[:xdigit:]]+\}|U[[:xdigit:]]{8}|.)`

// translate rewrites the notations that Go's regexp lacks.
func translate(pattern string) (string, error) {
	if literal, ok := strings.CutPrefix(pattern, "***="); ok {
		return regexp.QuoteMeta(literal), nil
	}
	pattern, options := cutOptions(strings.TrimPrefix(pattern, "***:"))

	var out strings.Builder
	if strings.LastIndex(options, "i") > strings.LastIndex(options, "c") {
		out.WriteString("(?i)")
	}
	if strings.Contains(options, "q") {
		return out.String() + regexp.QuoteMeta(pattern), nil
	}
	// The option x ignores white space, and comments from # to the end of the line.
	expanded := strings.Contains(options, "x")
	inComment := false
	for _, t := range token.FindAllString(pattern, -1) {
		inComment = expanded && t != "\n" && (inComment || t == "#")
		switch {
		case inComment || (expanded && strings.TrimSpace(t) == "") || strings.HasPrefix(t, "(?#"):
			// Comments and ignored space are left out.
		case strings.HasPrefix(t, "(?"):
			return "", fmt.Errorf("uses the look-around %s…), which cannot be run in linear time; "+
				"list the names to match instead", t)
		case len(t) == 2 && t[0] == '\\' && (t[1] == 'k' || ('1' <= t[1] && t[1] <= '9')):
			return "", fmt.Errorf("uses the back-reference %s, which cannot be run in linear time", t)
		case t == "[[:<:]]" || t == "[[:>:]]":
			out.WriteString(`\b`)
		default:
			out.WriteString(escapes.ReplaceAllStringFunc(t, translateEscape))
		}
	}
	return out.String(), nil
}

// cutOptions separates a pattern from its options, in the notation of JavaScript or of Postgres.
func cutOptions(text string) (pattern, options string) {
	if match := jsLiteral.FindStringSubmatch(text); match != nil {
		return match[1] + match[2], match[3]
	}
	if match := postgresOptions.FindStringSubmatch(text); match != nil {
		return text[len(match[0]):], match[1]
	}
	return text, ""
}

func translateEscape(escape string) string {
	switch letter := escape[1]; {
	case letter == 'm' || letter == 'M' || letter == 'y':
		return `\b`
	case letter == 'Y':
		return `\B`
	case letter == 'Z':
		return `\z`
	case (letter == 'u' || letter == 'U') && len(escape) > 2:
		return `\x{` + strings.Trim(escape[2:], "{}") + `}`
	case letter >= 0x80:
		return escape[1:]
	default:
		return escape
	}
}
