package pricing

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/rules/usage"
)

// fileLine is a line of a price file, which docs/operate/prices.md describes.
type fileLine struct {
	number        int
	keyword, rest string
}

// fileLines returns the lines that say something, without their comments.
func fileLines(text string) []fileLine {
	lines := make([]fileLine, 0, strings.Count(text, "\n")+1)
	number := 0
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)) {
		number++
		keyword, rest := cutWord(withoutComment(line))
		if keyword == "" || keyword[0] == '#' || strings.HasPrefix(keyword, "//") {
			continue
		}
		// People who are used to other formats write "model: NAME" or "model = NAME".
		keyword = strings.TrimSuffix(strings.ToLower(keyword), ":")
		lines = append(lines, fileLine{number, keyword, strings.TrimPrefix(rest, "= ")})
	}
	return lines
}

// parseFile reads a price file, and calls check for each model when its lines are read.
// An error that concerns no single line is reported at the model's first line.
func parseFile(text string, check func(*Model) error) ([]Model, error) {
	lines := fileLines(text)
	if len(lines) > 0 && lines[0].keyword != "model" {
		return nil, fmt.Errorf(`line %d: a price file starts with "model NAME"`, lines[0].number)
	}
	var models []Model
	for len(lines) > 0 {
		end := 1
		for end < len(lines) && lines[end].keyword != "model" {
			end++
		}
		var m Model
		for _, line := range lines[:end] {
			if err := m.readLine(line.keyword, line.rest); err != nil {
				return nil, fmt.Errorf("line %d: model %.100q: %.20s: %w", line.number, m.Name, line.keyword, err)
			}
		}
		m.nameTiers()
		if err := check(&m); err != nil {
			return nil, m.locate(err, lines[:end])
		}
		models = append(models, m)
		lines = lines[end:]
	}
	return models, nil
}

func unchecked(*Model) error { return nil }

// locate turns an error that starts with the path of a field into one that names the line with that field.
func (m *Model) locate(err error, lines []fileLine) error {
	switch {
	case m.Pattern == "":
		err = errors.New(`needs a "match" line, such as "match (?i)^my-model$"`)
	case m.Tiers == nil:
		err = errors.New(`needs a "price" line`)
	}
	path, problem, _ := strings.Cut(err.Error(), ": ")
	culprit := lines[0]
	// These are the indexes that the current line has in the path of a field.
	tier, condition := -1, 0
	for _, line := range lines {
		var field string
		switch line.keyword {
		case "match":
			field = "matchPattern"
		case "unit":
			field = "unit"
		case "tier":
			tier++
			condition = 0
			field = fmt.Sprintf("pricingTiers[%d]", tier)
		case "price":
			tier = max(tier, 0)
		case "when":
			tier = max(tier, 0)
			field = fmt.Sprintf("pricingTiers[%d].conditions[%d]", tier, condition)
			condition++
		}
		inner, found := strings.CutPrefix(path, field)
		if found && field != "" {
			culprit = line
			err = fmt.Errorf("%s%s: %s", line.keyword, strings.Replace(inner, ".", ": ", 1), problem)
		}
	}
	return fmt.Errorf("line %d: model %.100q: %w", culprit.number, m.Name, err)
}

func (m *Model) readLine(keyword, rest string) (err error) {
	if rest == "" {
		return errors.New("needs a value")
	}
	value, _ := unquote(rest)
	switch keyword {
	case "model":
		m.ID, m.Name = value, value
	case "id":
		if m.Tiers == nil {
			m.ID = value
		} else {
			m.lastTier().ID = value
		}
	case "match":
		if m.Pattern != "" {
			return errors.New("is given twice; join the patterns with |")
		}
		m.Pattern, err = typedPattern(rest)
	case "unit":
		m.Unit = strings.ToUpper(value)
	case "start":
		m.StartDate = new(time.Time)
		*m.StartDate, err = parseTime(value)
	case "hours":
		var hours Hours
		hours, err = ParseHours(value)
		m.Hours = append(m.Hours, hours)
	case "created":
		m.CreatedAt, err = parseTime(value)
	case "updated":
		m.UpdatedAt, err = parseTime(value)
	case "tokenizer":
		return m.readTokenizer(rest)
	case "tier":
		return m.readTier(rest)
	case "when":
		return m.lastTier().readCondition(rest)
	case "price":
		return m.lastTier().readPrice(rest)
	default:
		return errors.New("is not a keyword of price files, such as model, match, price, tier or when")
	}
	return err
}

func (m *Model) readTier(text string) error {
	word, name := cutWord(text)
	priority, err := strconv.Atoi(word)
	if err != nil {
		return errors.New(`must be "tier PRIORITY NAME"`)
	}
	name, _ = unquote(name)
	tier := Tier{Name: name, IsDefault: priority == 0, Priority: priority, Prices: map[string]usage.Decimal{}}
	m.Tiers = append(m.Tiers, tier)
	return nil
}

// lastTier returns the tier that a line belongs to. Before any "tier" line, that is the default one.
func (m *Model) lastTier() *Tier {
	if m.Tiers == nil {
		m.Tiers = []Tier{{Name: defaultTierName, IsDefault: true, Prices: map[string]usage.Decimal{}}}
	}
	return &m.Tiers[len(m.Tiers)-1]
}

var straightQuotes = strings.NewReplacer("“", `"`, "”", `"`, "„", `"`)

func (m *Model) readTokenizer(text string) error {
	id, text := cutWord(text)
	id, _ = unquote(id)
	m.Tokenizer = strings.ToLower(id)
	if text == "" {
		return nil
	}
	config, err := jsonv.Parse(straightQuotes.Replace(text))
	m.TokenizerConfig = config.AppendJSON(nil)
	return err
}

const (
	whenUsage      = "usage"
	whenCasedUsage = "cased-usage"
)

// operatorSigns gives the operator for each sign that people write in its place.
var operatorSigns = map[string]string{
	">": "gt", ">=": "gte", "<": "lt", "<=": "lte", "=": "eq", "==": "eq", "!=": "neq",
}

// groupedCount matches a number with separators of thousands. They are not ambiguous, as a count has no fraction.
var groupedCount = regexp.MustCompile(`^[1-9]\d{0,2}([,._']\d{3})+$`)

func (t *Tier) readCondition(text string) error {
	if t.IsDefault {
		return errors.New(`must follow a line "tier PRIORITY NAME" with a priority above 0`)
	}
	source, text := cutWord(text)
	source = strings.ToLower(source)
	if source != whenUsage && source != whenCasedUsage {
		t.Conditions = append(t.Conditions, parseAttributeCondition(source, text))
		return nil
	}
	c, err := parseUsageCondition(text)
	if err != nil {
		return err
	}
	c.CaseSensitive = source == whenCasedUsage
	t.Conditions = append(t.Conditions, c)
	return nil
}

// parseAttributeCondition reads "KEY OPERATOR VALUE…".
func parseAttributeCondition(source, text string) Condition {
	key, text := cutWord(text)
	operator, values := cutWord(text)
	c := Condition{Source: source, Operator: strings.ToLower(operator)}
	c.Key, _ = unquote(key)
	if operatorSigns[operator] == "eq" {
		c.Operator = operatorIn
	}
	for _, word := range listWords(strings.Trim(values, "[]()")) {
		value, _ := unquote(word)
		c.Values = append(c.Values, value)
	}
	return c
}

// parseUsageCondition reads "OPERATOR NUMBER PATTERN".
func parseUsageCondition(text string) (Condition, error) {
	operator, text := cutWord(text)
	number, pattern := cutWord(text)
	if groupedCount.MatchString(number) {
		number = strings.NewReplacer(",", "", ".", "", "_", "", "'", "").Replace(number)
	}
	value, err := strconv.ParseFloat(strings.Replace(strings.ToLower(number), "k", "e3", 1), 64)
	if err != nil {
		return Condition{}, errors.New(`must be "when usage OPERATOR NUMBER PATTERN"`)
	}
	if spacedCount.MatchString(pattern) {
		return Condition{}, errors.New("must have its number without spaces")
	}
	c := Condition{Operator: cmp.Or(operatorSigns[operator], strings.ToLower(operator)), Value: value}
	c.UsagePattern, _ = unquote(pattern)
	return c, nil
}

// spacedCount matches what is left of a number like 128 000 when its first group is taken for the whole.
var spacedCount = regexp.MustCompile(`^(\d{3}|[kK])[\s\pZ]`)

func (t *Tier) readPrice(text string) error {
	line, err := parsePriceLine(text)
	if err != nil {
		return err
	}
	for _, key := range line.keys {
		if _, repeated := t.Prices[key]; repeated {
			return fmt.Errorf("%.100q has a price already", key)
		}
		t.Prices[key] = line.price
	}
	return nil
}
