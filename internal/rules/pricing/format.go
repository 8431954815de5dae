package pricing

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/rules/usage"
)

// FormatList writes models as a price file, sorted so that two files compare line by line.
func FormatList(models []Model) []byte {
	var file []byte
	// line leaves out a line whose first value is missing.
	line := func(keyword string, values ...string) {
		if values[0] != "" {
			file = fmt.Appendf(file, "%s %s\n", keyword, strings.TrimSpace(strings.Join(values, " ")))
		}
	}
	byName := func(a, b Model) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) }
	for _, m := range slices.SortedFunc(slices.Values(models), byName) {
		line("\nmodel", quoteIfNeeded(m.Name, false))
		line("  id", quoteIfNeeded(m.ID, false))
		line("  match", quoteIfNeeded(m.Pattern, false))
		line("  unit", m.Unit)
		if m.StartDate != nil {
			line("  start", fileTime(*m.StartDate))
		}
		for _, hours := range m.Hours {
			line("  hours", hours.String())
		}
		line("  created", fileTime(m.CreatedAt))
		line("  updated", fileTime(m.UpdatedAt))
		line("  tokenizer", m.Tokenizer, string(m.TokenizerConfig))
		for _, t := range byPriority(m.Tiers) {
			indent := "  "
			if !t.IsDefault || t.Name != defaultTierName || t.ID != m.tierID(&t) {
				line("  tier", strconv.Itoa(t.Priority), quoteIfNeeded(t.Name, false))
				indent = "    "
				line("    id", quoteIfNeeded(t.ID, false))
			}
			for _, c := range t.Conditions {
				line(indent+"when", c.words()...)
			}
			for _, words := range priceLines(t.Prices) {
				line(indent+"price", words...)
			}
		}
	}
	return file
}

func fileTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return strings.TrimSuffix(t.UTC().Format(time.RFC3339Nano), "T00:00:00Z")
}

func (c *Condition) words() []string {
	if c.Source != "" {
		words := []string{c.Source, c.Key, c.Operator}
		for _, value := range c.Values {
			words = append(words, quoteIfNeeded(value, !plainKey.MatchString(value)))
		}
		return words
	}
	source := whenUsage
	if c.CaseSensitive {
		source = whenCasedUsage
	}
	return []string{source, c.Operator, strconv.FormatFloat(c.Value, 'f', -1, 64), quoteIfNeeded(c.UsagePattern, false)}
}

// priceLines returns each distinct price, followed by the keys that have it.
func priceLines(prices map[string]usage.Decimal) [][]string {
	var lines [][]string
	lineOf := map[string]int{}
	for _, key := range slices.Sorted(maps.Keys(prices)) {
		amount := prices[key].Scaled(fileScale).String()
		if looksPerToken(prices[key]) {
			amount += " per million"
		}
		i, found := lineOf[amount]
		if !found {
			i = len(lines)
			lineOf[amount] = i
			lines = append(lines, []string{amount})
		}
		readBack, err := keyInFile(key)
		lines[i] = append(lines[i], quoteIfNeeded(key, err != nil || readBack != key))
	}
	return lines
}
