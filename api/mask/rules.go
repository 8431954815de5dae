package mask

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// Rules say what to redact.
type Rules struct {
	patterns []*pattern
	names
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
	if len(rules.patterns)+len(rules.folded) == 0 {
		return nil, errors.New("the file has no rule")
	}
	rules.finish()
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
		r.addName(argument)
		return cmp.Or(checkRule(argument), checkName(argument))
	default:
		return errors.New("a rule is `pattern EXPRESSION` or `name KEY`")
	}
}

func (r *Rules) addPattern(expression string) error {
	p, err := compile(expression)
	r.patterns = append(r.patterns, p)
	return cmp.Or(checkRule(expression), err, checkPattern(expression), checkBoundaries(expression))
}

// find appends the matches of every pattern, which may overlap.
func (r *Rules) find(found []byteRange, s string) []byteRange {
	for _, p := range r.patterns {
		found = p.find(found, s)
	}
	return found
}
