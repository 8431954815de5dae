package usage

import (
	"errors"
	"math"
	"math/bits"
	"strconv"
	"strings"

	"github.com/tracefold/tracefold/internal/base/row"
)

// Decimal is a number of up to 19 significant digits, held exactly. Equal numbers compare equal with ==.
type Decimal struct {
	digits   uint64 // without trailing zeros
	exponent int
	negative bool
}

const (
	maxDigits = 19
	// maxExponent is beyond what the digits of any text can make up for, so a larger one changes no result.
	maxExponent = 1 << 30
)

var powersOfTen = func() (powers [maxDigits + 1]uint64) {
	powers[0] = 1
	for i := 1; i < len(powers); i++ {
		powers[i] = powers[i-1] * 10
	}
	return powers
}()

// ParseDecimal reads a number such as 12, -0.5, +.5 or 2.5E-6. Digits after the 19th are dropped.
func ParseDecimal(text string) (Decimal, bool) {
	var d Decimal
	text, d.negative = cutSign(text)
	whole, text := cutDigits(text)
	var fraction string
	if strings.HasPrefix(text, ".") {
		fraction, text = cutDigits(text[1:])
	}
	if whole == "" && fraction == "" {
		return Decimal{}, false
	}
	if text != "" {
		unsigned, _ := cutSign(text[1:])
		if digits, rest := cutDigits(unsigned); (text[0] != 'e' && text[0] != 'E') || digits == "" || rest != "" {
			return Decimal{}, false
		}
		exponent, _ := strconv.ParseInt(text[1:], 10, 32) // saturates
		d.exponent = int(exponent)
	}
	d.exponent -= len(fraction)
	for _, part := range [...]string{whole, fraction} {
		for i := range len(part) {
			if d.digits < powersOfTen[maxDigits-1] {
				d.digits = d.digits*10 + uint64(part[i]-'0')
			} else {
				d.exponent++
			}
		}
	}
	if d.digits == 0 {
		return Decimal{}, true
	}
	for d.digits%10 == 0 {
		d.digits /= 10
		d.exponent++
	}
	d.exponent = min(max(d.exponent, -maxExponent), maxExponent)
	return d, true
}

func cutSign(text string) (rest string, negative bool) {
	if rest, negative = strings.CutPrefix(text, "-"); negative {
		return rest, true
	}
	return strings.TrimPrefix(text, "+"), false
}

func cutDigits(text string) (digits, rest string) {
	n := 0
	for n < len(text) && text[n]-'0' < 10 {
		n++
	}
	return text[:n], text[n:]
}

// Negative reports whether d is below zero.
func (d Decimal) Negative() bool { return d.negative }

// Scaled returns d times 10^exponent.
func (d Decimal) Scaled(exponent int) Decimal {
	if d.digits != 0 {
		d.exponent = min(max(d.exponent+exponent, -maxExponent), maxExponent)
	}
	return d
}

// Times returns d dollars times count, rounded to the nearest Money and clamped.
func (d Decimal) Times(count uint64, adj *row.Adjustments) row.Money {
	high, low := bits.Mul64(d.digits, count)
	// One digit more than Money has is kept, to round by.
	tenths, fits := shift(high, low, d.exponent+row.MoneyScale+1)
	amount := row.MaxMoney
	if fits && tenths < uint64(row.MaxMoney)*10+5 {
		amount = row.Money((tenths + 5) / 10)
	} else {
		adj.Add(row.CostClamped)
	}
	if d.negative {
		return -amount
	}
	return amount
}

// shift multiplies a 128-bit number by 10^exponent and drops the fraction. The result is MaxUint64 if it does not fit.
func shift(high, low uint64, exponent int) (result uint64, fits bool) {
	for ; exponent < 0 && high|low != 0; exponent += min(-exponent, maxDigits) {
		divisor := powersOfTen[min(-exponent, maxDigits)]
		var rest uint64
		if high != 0 {
			high, rest = high/divisor, high%divisor
		}
		low, _ = bits.Div64(rest, low, divisor)
	}
	for ; exponent > 0 && high == 0 && low != 0; exponent -= min(exponent, maxDigits) {
		high, low = bits.Mul64(low, powersOfTen[min(exponent, maxDigits)])
	}
	if high != 0 {
		return math.MaxUint64, false
	}
	return low, true
}

// String prints d as a JSON number, with an exponent only if it is very large or very small.
func (d Decimal) String() string {
	const maxZeros = 24
	text := strconv.FormatUint(d.digits, 10)
	switch point := len(text) + d.exponent; {
	case d.exponent > maxZeros || point < -maxZeros:
		text += "e" + strconv.Itoa(d.exponent)
	case d.exponent >= 0:
		text += strings.Repeat("0", d.exponent)
	case point > 0:
		text = text[:point] + "." + text[point:]
	default:
		text = "0." + strings.Repeat("0", -point) + text
	}
	if d.negative {
		return "-" + text
	}
	return text
}

// MarshalJSON writes d as a number.
func (d Decimal) MarshalJSON() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalJSON reads a number.
func (d *Decimal) UnmarshalJSON(data []byte) error {
	parsed, ok := ParseDecimal(string(data))
	if !ok {
		return errors.New("not a number")
	}
	*d = parsed
	return nil
}
