package pricing

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/tracefold/tracefold/internal/jsonv"
	"github.com/tracefold/tracefold/internal/usage"
)

// A price file, which docs/prices.md describes, gives prices for 10^fileScale units.
const fileScale = 6

// parseFile reads a price file. It checks the syntax and leaves the rules to Model.finish.
func parseFile(text string) ([]Model, error) {
	var models []Model
	for i, line := range strings.Split(text, "\n") {
		keyword, rest := cutWord(line)
		switch keyword = strings.ToLower(keyword); {
		case keyword == "" || keyword[0] == '#':
		case keyword == "model":
			models = append(models, Model{ID: rest, Name: rest})
		case models == nil:
			return nil, fmt.Errorf(`line %d: a price file starts with "model NAME"`, i+1)
		default:
			m := &models[len(models)-1]
			if err := m.readLine(keyword, rest); err != nil {
				return nil, fmt.Errorf("line %d: model %.100q: %.20s: %w", i+1, m.Name, keyword, err)
			}
		}
	}
	for i := range models {
		models[i].nameTiers()
	}
	return models, nil
}

func cutWord(text string) (word, rest string) {
	text = strings.TrimSpace(text)
	end := strings.IndexFunc(text, unicode.IsSpace)
	if end < 0 {
		return text, ""
	}
	return text[:end], strings.TrimSpace(text[end:])
}

func (m *Model) readLine(keyword, rest string) (err error) {
	if rest == "" {
		return errors.New("needs a value")
	}
	switch keyword {
	case "id":
		if m.Tiers == nil {
			m.ID = rest
		} else {
			m.lastTier().ID = rest
		}
	case "match":
		if m.Pattern != "" {
			return errors.New("is given twice; join the patterns with |")
		}
		m.Pattern = rest
	case "unit":
		m.Unit = strings.ToUpper(rest)
	case "start":
		m.StartDate = new(time.Time)
		*m.StartDate, err = parseTime(rest)
	case "created":
		m.CreatedAt, err = parseTime(rest)
	case "updated":
		m.UpdatedAt, err = parseTime(rest)
	case "tokenizer":
		return m.readTokenizer(rest)
	case "tier":
		priority, name := cutWord(rest)
		n, err := strconv.Atoi(priority)
		if err != nil {
			return errors.New(`must be "tier PRIORITY NAME"`)
		}
		m.Tiers = append(m.Tiers, Tier{Name: name, IsDefault: n == 0, Priority: n, Prices: map[string]usage.Decimal{}})
	case "when":
		return m.lastTier().readCondition(rest)
	case "price":
		return m.lastTier().readPrice(rest)
	default:
		return errors.New("is not a keyword of price files")
	}
	return err
}

// lastTier returns the tier that a line belongs to. Before any "tier" line, that is the default one.
func (m *Model) lastTier() *Tier {
	if m.Tiers == nil {
		m.Tiers = []Tier{{Name: defaultTierName, IsDefault: true, Prices: map[string]usage.Decimal{}}}
	}
	return &m.Tiers[len(m.Tiers)-1]
}

func (m *Model) readTokenizer(text string) error {
	id, text := cutWord(text)
	m.Tokenizer = strings.ToLower(id)
	if text == "" {
		return nil
	}
	config, err := jsonv.Parse(text)
	m.TokenizerConfig = config.AppendJSON(nil)
	return err
}

const (
	whenUsage      = "usage"
	whenCasedUsage = "cased-usage"
)

func (t *Tier) readCondition(text string) error {
	source, text := cutWord(text)
	first, text := cutWord(text)
	second, text := cutWord(text)
	if source = strings.ToLower(source); source != whenUsage && source != whenCasedUsage {
		t.Conditions = append(t.Conditions, Condition{Source: source, Key: first, Operator: strings.ToLower(second), Values: strings.Fields(text)})
		return nil
	}
	value, err := strconv.ParseFloat(second, 64)
	if err != nil {
		return errors.New(`must be "when usage OPERATOR NUMBER PATTERN"`)
	}
	t.Conditions = append(t.Conditions, Condition{
		Operator: strings.ToLower(first), Value: value, UsagePattern: text, CaseSensitive: source == whenCasedUsage,
	})
	return nil
}

func (t *Tier) readPrice(text string) error {
	amount, keys := cutWord(text)
	price, ok := usage.ParseDecimal(amount)
	if !ok || keys == "" {
		return errors.New(`must be "price DOLLARS KEY…", with the dollars for a million units written like 2.5`)
	}
	for key := range strings.FieldsSeq(keys) {
		if _, repeated := t.Prices[key]; repeated {
			return fmt.Errorf("%.100q has a price already", key)
		}
		if strings.HasPrefix(key, "#") {
			return errors.New("a comment needs a line of its own")
		}
		t.Prices[key] = price.Scaled(-fileScale)
	}
	return nil
}
