package usage

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/tracefold/tracefold/internal/base/row"
)

// Decimal is a number of up to 19 significant digits, held exactly. The zero value is 0.
//
// It guards the library's type against clients' numbers: the library would write out every digit of 1e999999999.
type Decimal struct {
	_     [0]func() // forbids ==, which would compare pointers
	value decimal.Decimal
}

const (
	maxDigits = 19
	// maxExponent is beyond what the digits of any text can make up for, so a larger one changes no result.
	maxExponent = 1 << 30
)

// ParseDecimal reads a number such as 12, -0.5, +.5 or 2.5E-6. Digits after the 19th are dropped.
func ParseDecimal(text string) (Decimal, bool) {
	exponentText := "0"
	if i := strings.IndexAny(text, "eE"); i >= 0 {
		text, exponentText = text[:i], text[i+1:]
	}
	sign, unsigned := cutSign(text)
	whole, fraction, _ := strings.Cut(unsigned, ".")
	_, exponentDigits := cutSign(exponentText)
	digits := whole + fraction
	if !isDigits(digits) || !isDigits(exponentDigits) {
		return Decimal{}, false
	}
	digits = strings.TrimLeft(digits, "0")
	if digits == "" {
		return Decimal{}, true
	}
	significant := strings.TrimRight(digits[:min(len(digits), maxDigits)], "0")
	exponent, _ := strconv.ParseInt(exponentText, 10, 32) // saturates
	exponent += int64(len(digits) - len(significant) - len(fraction))
	exponent = min(max(exponent, -maxExponent), maxExponent)
	return Decimal{value: decimal.RequireFromString(sign + significant).Shift(int32(exponent))}, true
}

func cutSign(text string) (sign, rest string) {
	if strings.HasPrefix(text, "-") || strings.HasPrefix(text, "+") {
		return text[:1], text[1:]
	}
	return "", text
}

func isDigits(text string) bool { return text != "" && strings.TrimLeft(text, "0123456789") == "" }

// IsZero reports whether d is 0.
func (d Decimal) IsZero() bool { return d.value.IsZero() }

// Equal reports whether d and other are the same number.
func (d Decimal) Equal(other Decimal) bool { return d.String() == other.String() }

// Negative reports whether d is below zero.
func (d Decimal) Negative() bool { return d.value.IsNegative() }

// Scaled returns d times 10^exponent.
func (d Decimal) Scaled(exponent int) Decimal {
	if d.IsZero() {
		return d
	}
	return Decimal{value: d.value.Shift(int32(exponent))}
}

// bounded returns a number that is cheap to compute with, and that gives the same counts and amounts as d.
// Beyond the bounds, every result overflows or rounds to 0.
func (d Decimal) bounded() decimal.Decimal {
	const bound = 60
	exponent := d.value.Exponent()
	if -bound <= exponent && exponent <= bound {
		return d.value
	}
	return decimal.NewFromBigInt(d.value.Coefficient(), min(max(exponent, -bound), bound))
}

var maxDollars = decimal.New(int64(row.MaxMoney), -row.MoneyScale)

// Times returns d dollars times count, rounded to the nearest Money and clamped.
func (d Decimal) Times(count uint64, adjusted *row.Adjustments) row.Money {
	dollars := d.bounded().Mul(decimal.NewFromUint64(count)).Round(row.MoneyScale)
	if dollars.Abs().GreaterThan(maxDollars) {
		adjusted.Add(row.CostClamped)
		return row.Money(dollars.Sign()) * row.MaxMoney
	}
	return row.Money(dollars.CoefficientInt64())
}

// String prints d as a JSON number, with an exponent only if it is very large or very small.
// Equal numbers print alike.
func (d Decimal) String() string {
	const maxZeros = 24
	exponent := int(d.value.Exponent())
	if exponent > maxZeros || d.value.NumDigits()+exponent < -maxZeros {
		return fmt.Sprintf("%de%d", d.value.Coefficient(), exponent)
	}
	return d.value.String()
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
