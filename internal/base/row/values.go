// Package row defines the rows of the ClickHouse tables as plain values.
//
// A field's `col` tag is its name both in ClickHouse and in the Avro schemas. A pointer field is a Nullable column.
package row

import (
	"time"

	"github.com/shopspring/decimal"
)

// Time is a moment in microseconds since the Unix epoch.
type Time int64

// Millisecond is the precision of every time that a client sends.
const Millisecond Time = 1000

// MinTime and MaxTime bound what the tables hold: 1970-01-01 to the last millisecond of 2105. Their sort keys
// cut times to 32 bits, so one row beyond that makes queries by time miss other rows.
const (
	MinTime Time = 0
	MaxTime Time = 4291747199_999000
)

// TimeOf converts t, dropping its nanoseconds.
func TimeOf(t time.Time) Time { return Time(t.UnixMicro()) }

// Std returns t in UTC.
func (t Time) Std() time.Time { return time.UnixMicro(int64(t)).UTC() }

// Floor rounds t down to a multiple of unit, also before 1970.
func (t Time) Floor(unit Time) Time { return t - (t%unit+unit)%unit }

// Clamp returns the nearest time that the columns hold.
func (t Time) Clamp(adjusted *Adjustments) Time {
	clamped := min(max(t, MinTime), MaxTime)
	if clamped != t {
		adjusted.Add(TimeClamped)
	}
	return clamped
}

// Money is an amount in units of 10⁻¹² US dollars, which is how Decimal(18, 12) stores it.
type Money int64

const (
	// MoneyScale is the number of decimal places in Money.
	MoneyScale = 12
	// MaxMoney is 999999.999999, the magnitude at which Langfuse caps a cost.
	MaxMoney Money = 999999_999999_000000
)

// Entry is one pair of a Map.
type Entry[V any] struct {
	Key   string `col:"key"`
	Value V      `col:"value"`
}

// Map is a Map column. It keeps its order, so that equal rows have equal bytes.
type Map[V any] []Entry[V]

// Get returns the value of key. It scans the map.
func (m Map[V]) Get(key string) (value V, found bool) {
	for i := range m {
		if m[i].Key == key {
			return m[i].Value, true
		}
	}
	return value, false
}

// Set replaces the value of key where it stands, or appends it. It scans the map.
func (m *Map[V]) Set(key string, value V) {
	for i := range *m {
		if (*m)[i].Key == key {
			(*m)[i].Value = value
			return
		}
	}
	*m = append(*m, Entry[V]{key, value})
}

// Dollars spells the amount exactly.
func (m Money) Dollars() string { return decimal.New(int64(m), -MoneyScale).String() }

// Text returns that of a nullable column, with NULL as the empty text.
func Text(column *string) string {
	if column == nil {
		return ""
	}
	return *column
}
