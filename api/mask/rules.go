package mask

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Rules say what to redact.
type Rules struct {
	patterns []*pattern
	// names are folded, with a dot on either side.
	names [][]byte
}

// ParseRules reads a file whose lines are `pattern EXPRESSION`, `name KEY`, comments or blank.
// Its error names every wrong line and quotes none, since a pattern may spell out a secret.
func ParseRules(file string) (*Rules, error) {
	var rules Rules
	var errs []error
	lines := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(file, "\uFEFF"))
	for i, line := range strings.Split(lines, "\n") {
		if !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			return nil, fmt.Errorf("line %d: the file must be saved as UTF-8", i+1)
		}
		if err := rules.add(strings.TrimSpace(line)); err != nil {
			errs = append(errs, fmt.Errorf("line %d: %w", i+1, err))
		}
	}
	if errs != nil {
		return nil, errors.Join(errs...)
	}
	if len(rules.patterns)+len(rules.names) == 0 {
		return nil, errors.New("the file has no rule")
	}
	return &rules, nil
}

func (r *Rules) add(line string) error {
	if line == "" || line[0] == '#' {
		return nil
	}
	word := strings.Fields(line)[0]
	argument := strings.TrimSpace(line[len(word):])
	switch {
	case argument != "" && strings.EqualFold(word, "pattern"):
		return r.addPattern(argument)
	case argument != "" && strings.EqualFold(word, "name"):
		r.names = append(r.names, fold(nil, argument))
		return cmp.Or(check(argument, ruleMistakes), check(argument, nameMistakes))
	default:
		return errors.New("a rule is `pattern EXPRESSION` or `name KEY`")
	}
}

func (r *Rules) addPattern(expression string) error {
	p, err := compile(expression)
	r.patterns = append(r.patterns, p)
	return cmp.Or(check(expression, ruleMistakes), err, check(expression, patternMistakes))
}

// fold appends a key between dots, in a form in which api_key, API-Key and apiKey are the same.
func fold(b []byte, key string) []byte {
	b = append(b, '.')
	for _, c := range key {
		if c != '_' && c != '-' && c != ' ' {
			b = utf8.AppendRune(b, unicode.ToLower(c))
		}
	}
	return append(b, '.')
}

// hides reports whether a name is the key, or some of its parts between dots.
func (r *Rules) hides(key string) bool {
	if len(r.names) == 0 {
		return false
	}
	var room [128]byte
	folded := fold(room[:0], key)
	for _, name := range r.names {
		if bytes.Contains(folded, name) {
			return true
		}
	}
	return false
}

// find appends the matches of every pattern, which may overlap.
func (r *Rules) find(found []stretch, s string) []stretch {
	for _, p := range r.patterns {
		found = p.find(found, s)
	}
	return found
}
