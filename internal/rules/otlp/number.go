package otlp

import (
	"math"
	"strconv"
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
)

// Number returns v if it is a number, or the finite decimal number that a string spells. Integers keep every digit.
func Number(v jsonv.Value) (jsonv.Value, bool) {
	if v.Kind() != jsonv.String {
		return v, v.Kind() == jsonv.Number
	}
	s := strings.TrimSpace(v.Str())
	if s == "" || strings.Trim(s, "0123456789+-.eE") != "" {
		return jsonv.Value{}, false
	}
	if n, err := jsonv.Parse(s); err == nil {
		return n, true
	}
	// What is left are the spellings that JSON lacks, such as +5, 007 and .5.
	if n, err := strconv.ParseInt(s, 10, 64); err == nil {
		return jsonv.NewInt(n), true
	}
	if f, err := strconv.ParseFloat(s, 64); err == nil {
		return jsonv.NewFloat(f), true
	}
	return jsonv.Value{}, false
}

// double returns a number, or for NaN and the infinities the names that OTLP's JSON form gives them.
func double(f float64) jsonv.Value {
	switch {
	case math.IsNaN(f):
		return jsonv.NewString("NaN")
	case math.IsInf(f, 1):
		return jsonv.NewString("Infinity")
	case math.IsInf(f, -1):
		return jsonv.NewString("-Infinity")
	default:
		return jsonv.NewFloat(f)
	}
}
