package usage

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
)

// Add returns a + b, or the largest count if that is less.
func Add(a, b uint64, adjusted *row.Adjustments) uint64 {
	if a > math.MaxUint64-b {
		adjusted.Add(row.UsageClamped)
		return math.MaxUint64
	}
	return a + b
}

// Count reads one count, clamped to its column: a whole number that is not negative, or a string that starts with
// such a number, whose fraction is cut off. Null and Absent give false. So does any other value, which is noted as
// dropped.
func Count(v jsonv.Value, adjusted *row.Adjustments) (uint64, bool) {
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
	number, ok := ParseDecimal(text)
	if !ok || number.Negative() {
		adjusted.Add(row.UsageDropped)
		return 0, false
	}
	if number.value.Exponent() < 0 {
		adjusted.Add(row.UsageFractionDropped)
		if v.Kind() == jsonv.Number {
			return 0, false
		}
	}
	// An integer that ParseUint refused is too large, though its first 19 digits may fit.
	whole := number.bounded().BigInt()
	if !whole.IsUint64() || isDigits(text) {
		adjusted.Add(row.UsageClamped)
		return math.MaxUint64, true
	}
	return whole.Uint64(), true
}

// spelledCount matches digits, plain or grouped in threes, with any fraction and exponent. Its second group is
// what shows that the number goes on in some other notation, as in "1,5" or "0x1f".
var spelledCount = regexp.MustCompile(
	`^((?:\d{1,3}(?:[,_' \x{a0}\x{202f}]\d{3})+|\d+)(?:\.\d+)?(?:[eE][-+]?\d+)?)([,._'xX]?\d)?`)

var groupSeparators = strings.NewReplacer(",", "", "_", "", "'", "", " ", "", "\u00a0", "", "\u202f", "")

// leadingNumber returns the number that text starts with, or "" if there is none or it could be misread.
func leadingNumber(text string) string {
	text = strings.TrimPrefix(strings.TrimSpace(text), "+")
	if isDigits(text) {
		return text
	}
	match := spelledCount.FindStringSubmatch(text)
	if match == nil || match[2] != "" {
		return ""
	}
	return groupSeparators.Replace(match[1])
}
