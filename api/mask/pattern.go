package mask

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"
)

// byteRange is a piece of a text.
type byteRange struct{ start, end int }

// pattern is a regular expression with what every match of it must be like. The expression takes tens of nanoseconds
// a byte, so it runs only where the cheaper conditions hold.
type pattern struct {
	expression *regexp.Regexp
	// A match holds literal, has at least shortest bytes, and has no byte outside alphabet.
	literal  string
	shortest int
	alphabet [256]bool
}

func compile(source string) (*pattern, error) {
	tree, err := syntax.Parse(source, syntax.Perl)
	if bad, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, fmt.Errorf(
			"the pattern is not in RE2 syntax, which has no look-around and no back-references: %s", bad.Code)
	}
	p := new(pattern)
	p.expression, err = regexp.Compile(source)
	if err != nil {
		return nil, err
	}
	p.shortest, p.literal = p.analyse(tree)
	if p.shortest == 0 {
		return nil, errors.New("the pattern matches empty text")
	}
	return p, nil
}

// analyse adds to the alphabet, and returns the least length of a match and a text that every match holds.
func (p *pattern) analyse(node *syntax.Regexp) (shortest int, literal string) {
	lengths := make([]int, len(node.Sub))
	for i, sub := range node.Sub {
		subShortest, subLiteral := p.analyse(sub)
		if len(subLiteral) > len(literal) {
			literal = subLiteral
		}
		lengths[i] = subShortest
		shortest += subShortest
	}
	switch node.Op {
	case syntax.OpLiteral:
		folded := node.Flags&syntax.FoldCase != 0
		for _, c := range node.Rune {
			p.allow(c, c)
			if folded {
				p.allow('A', 'Z', 'a', 'z', utf8.RuneSelf, utf8.MaxRune)
			}
		}
		// U+FFFD also matches a byte that is not UTF-8.
		if folded || slices.Contains(node.Rune, utf8.RuneError) {
			return len(node.Rune), ""
		}
		return len(node.Rune), string(node.Rune)
	case syntax.OpCharClass:
		p.allow(node.Rune...)
		return 1, ""
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		p.allow(0, utf8.MaxRune)
		return 1, ""
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		return shortest, literal
	case syntax.OpAlternate:
		return slices.Min(lengths), ""
	case syntax.OpRepeat:
		if node.Min > 0 {
			return node.Min * shortest, literal
		}
	}
	return 0, ""
}

// allow takes the first and last character of ranges. One character beyond ASCII allows all such bytes.
func (p *pattern) allow(ranges ...rune) {
	for pair := range slices.Chunk(ranges, 2) {
		last := pair[1]
		if last >= utf8.RuneSelf {
			last = 0xff
		}
		for c := min(pair[0], utf8.RuneSelf); c <= last; c++ {
			p.alphabet[c] = true
		}
	}
}

// find appends the matches in s.
func (p *pattern) find(found []byteRange, s string) []byteRange {
	if len(s) < p.shortest || !strings.Contains(s, p.literal) {
		return found
	}
	// A run of the alphabet that is long enough covers one of the bytes at which this loop stops.
	for at := p.shortest - 1; at < len(s); at += p.shortest {
		if !p.alphabet[s[at]] {
			continue
		}
		start := at
		for start > 0 && p.alphabet[s[start-1]] {
			start--
		}
		for at < len(s) && p.alphabet[s[at]] {
			at++
		}
		if at-start < p.shortest || !strings.Contains(s[start:at], p.literal) {
			continue
		}
		// A byte on either side, which no match can hold, keeps the meaning of \b, ^ and $.
		start = max(start-1, 0)
		for _, match := range p.expression.FindAllStringIndex(s[start:min(at+1, len(s))], -1) {
			found = append(found, byteRange{start + match[0], start + match[1]})
		}
	}
	return found
}
