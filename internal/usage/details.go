// Package usage reads the counts and costs that clients report, in every shape that they send them.
package usage

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tracefold/tracefold/internal/jsonv"
	"github.com/tracefold/tracefold/internal/row"
)

// Details reads a usage object. OpenAI's two shapes become input, output, total and their parts;
// any other object keeps its keys. A value that is no object gives nil.
func Details(v jsonv.Value, adj *row.Adjustments) row.Map[uint64] {
	switch {
	case chatShape.fits(v):
		return chatShape.read(v, adj)
	case responsesShape.fits(v) && v.Get(totalTokens).Present():
		return responsesShape.read(v, adj)
	}
	var details row.Map[uint64]
	for _, m := range v.Members() {
		if n, ok := Count(m.Value, adj); ok {
			details = append(slices.Grow(details, len(v.Members())-len(details)), entry{Key: m.Key, Value: n})
		}
	}
	return details
}

type entry = row.Entry[uint64]

const totalTokens = "total_tokens"

// openAIShape names the keys of OpenAI's usage object, whose counts include the parts that their details list.
type openAIShape [2]struct{ name, count, details string }

var (
	chatShape = openAIShape{
		{"input", "prompt_tokens", "prompt_tokens_details"},
		{"output", "completion_tokens", "completion_tokens_details"},
	}
	responsesShape = openAIShape{
		{"input", "input_tokens", "input_tokens_details"},
		{"output", "output_tokens", "output_tokens_details"},
	}
)

func (s *openAIShape) fits(v jsonv.Value) bool {
	input, output := v.Get(s[0].count), v.Get(s[1].count)
	return input.Present() && output.Present() && (input.IsSet() || output.IsSet())
}

func (s *openAIShape) read(v jsonv.Value, adj *row.Adjustments) row.Map[uint64] {
	var details, parts row.Map[uint64]
	var sum uint64
	for _, side := range s {
		n, counted := Count(v.Get(side.count), adj)
		sum = Add(sum, n, adj)
		for _, m := range v.Get(side.details).Members() {
			if part, ok := Count(m.Value, adj); ok {
				parts = append(parts, entry{Key: side.name + "_" + m.Key, Value: part})
				n -= min(n, part)
			}
		}
		if counted {
			details = append(details, entry{Key: side.name, Value: n})
		}
	}
	if total, ok := Count(v.Get(totalTokens), adj); ok {
		details = append(details, entry{Key: "total", Value: total})
	} else if len(details) > 0 {
		details = append(details, entry{Key: "total", Value: sum})
	}
	return s.appendOthers(append(details, parts...), v, adj)
}

// appendOthers adds the keys outside the shape that count tokens. Providers also put timings and prices there.
func (s *openAIShape) appendOthers(details row.Map[uint64], v jsonv.Value, adj *row.Adjustments) row.Map[uint64] {
	var taken map[string]bool
	for _, m := range v.Members() {
		switch m.Key {
		case s[0].count, s[0].details, s[1].count, s[1].details, totalTokens:
			continue
		}
		if !strings.Contains(strings.ToLower(m.Key), "token") {
			continue
		}
		if taken == nil {
			taken = make(map[string]bool, len(details))
			for _, e := range details {
				taken[e.Key] = true
			}
		}
		if n, ok := Count(m.Value, adj); ok && !taken[m.Key] {
			details = append(details, entry{Key: m.Key, Value: n})
		}
	}
	return details
}

// Add returns a + b, or the largest count if that is less.
func Add(a, b uint64, adj *row.Adjustments) uint64 {
	if a > math.MaxUint64-b {
		adj.Add(row.UsageClamped)
		return math.MaxUint64
	}
	return a + b
}

// Count reads one count, clamped to its column: a whole number that is not negative, or a string that starts with
// such a number, whose fraction is cut off. Null and Absent give false; so does any other value, which counts as dropped.
func Count(v jsonv.Value, adj *row.Adjustments) (uint64, bool) {
	var text string
	switch v.Kind() {
	case jsonv.Absent, jsonv.Null:
		return 0, false
	case jsonv.Number:
		text = v.Text()
	case jsonv.String:
		text = leadingNumber(v.Str())
	}
	if n, err := strconv.ParseUint(text, 10, 64); err == nil {
		return n, true
	}
	d, ok := ParseDecimal(text)
	if !ok || d.negative {
		adj.Add(row.UsageDropped)
		return 0, false
	}
	if d.exponent < 0 {
		adj.Add(row.UsageFractionDropped)
		if v.Kind() == jsonv.Number {
			return 0, false
		}
	}
	// An integer that ParseUint refused is too large, though its first 19 digits may fit.
	n, fits := shift(0, d.digits, d.exponent)
	if _, rest := cutDigits(text); !fits || rest == "" {
		adj.Add(row.UsageClamped)
		return math.MaxUint64, true
	}
	return n, true
}

// spelledCount matches digits, plain or grouped in threes, with any fraction and exponent. Its second group is
// what shows that the number goes on in some other notation, as in "1,5" or "0x1f".
var spelledCount = regexp.MustCompile(
	`^((?:\d{1,3}(?:[,_' \x{a0}\x{202f}]\d{3})+|\d+)(?:\.\d+)?(?:[eE][-+]?\d+)?)([,._'xX]?\d)?`)

var groupSeparators = strings.NewReplacer(",", "", "_", "", "'", "", " ", "", "\u00a0", "", "\u202f", "")

// leadingNumber returns the number that text starts with, or "" if there is none or it could be misread.
func leadingNumber(text string) string {
	text = strings.TrimPrefix(strings.TrimSpace(text), "+")
	if digits, rest := cutDigits(text); rest == "" {
		return digits
	}
	match := spelledCount.FindStringSubmatch(text)
	if match == nil || match[2] != "" {
		return ""
	}
	return groupSeparators.Replace(match[1])
}
