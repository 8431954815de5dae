package clickhouse

import (
	"cmp"
	"fmt"
	"reflect"
	"time"

	drivercolumn "github.com/ClickHouse/clickhouse-go/v2/lib/column"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
	"github.com/shopspring/decimal"

	"github.com/tracefold/tracefold/internal/base/row"
)

// scanTarget returns what the driver must scan into to fill a field, which must be zero before each row.
func scanTarget(field reflect.Value) any {
	switch pointer := field.Addr().Interface().(type) {
	case *row.Time:
		return scanInto(pointer, toTime)
	case **row.Time:
		return scanInto(pointer, orNull(toTime))
	case *row.Money:
		return scanInto(pointer, toMoney)
	case **row.Money:
		return scanInto(pointer, orNull(toMoney))
	case *[]byte:
		return scanInto(pointer, toBytes)
	case *[]string:
		return scanInto(pointer, toSlice[string])
	case *[]uint64:
		return scanInto(pointer, toSlice[uint64])
	case *row.Map[string]:
		return &mapTarget[string]{into: pointer, convert: as[string]}
	case *row.Map[uint64]:
		return &mapTarget[uint64]{into: pointer, convert: as[uint64]}
	case *row.Map[row.Money]:
		return &mapTarget[row.Money]{into: pointer, convert: toMoney}
	}
	// The driver knows the basic types and pointers to them, but no named type.
	goType := cmp.Or(basicTypes[field.Kind()], field.Type())
	return field.Addr().Convert(reflect.PointerTo(goType)).Interface()
}

// scanRow reads the current row into targets, which come from scanTarget.
func scanRow(rows driver.Rows, targets []any) error {
	err := rows.Scan(targets...)
	for _, target := range targets {
		if entries, isMap := target.(interface{ failure() error }); isMap {
			err = cmp.Or(err, entries.failure())
		}
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errMismatch, err)
	}
	return nil
}

// converter takes a value as the driver gives it. NULL is nil.
type converter[V any] func(value any) (V, error)

// scanner is a function that the driver can scan into.
type scanner func(value any) error

func (s scanner) Scan(value any) error { return s(value) }

func scanInto[V any](field *V, convert converter[V]) scanner {
	return func(value any) (err error) {
		*field, err = convert(value)
		return err
	}
}

func as[V any](value any) (V, error) {
	converted, ok := value.(V)
	if !ok {
		return converted, fmt.Errorf("a %T does not fit a %T", value, converted)
	}
	return converted, nil
}

func toTime(value any) (row.Time, error) {
	moment, err := as[time.Time](value)
	return row.TimeOf(moment), err
}

func toMoney(value any) (row.Money, error) {
	amount, err := as[decimal.Decimal](value)
	units := amount.Shift(row.MoneyScale).BigInt()
	if !units.IsInt64() {
		return 0, fmt.Errorf("the amount is too large for a %T", row.MaxMoney)
	}
	return row.Money(units.Int64()), err
}

// toBytes returns nil for an empty string.
func toBytes(value any) ([]byte, error) {
	text, err := as[string](value)
	return append([]byte(nil), text...), err
}

// toSlice returns nil for an empty array.
func toSlice[V any](value any) ([]V, error) {
	elements, err := as[[]V](value)
	if len(elements) == 0 {
		return nil, err
	}
	return elements, nil
}

func orNull[V any](convert converter[V]) converter[*V] {
	return func(value any) (*V, error) {
		if value == nil {
			return nil, nil
		}
		converted, err := convert(value)
		return &converted, err
	}
}

// mapTarget receives the entries of a map from the driver, in their order.
type mapTarget[V any] struct {
	into    *row.Map[V]
	convert converter[V]
	err     error
}

func (m *mapTarget[V]) Put(key, value any) {
	name, keyErr := as[string](key)
	converted, valueErr := m.convert(value)
	m.err = cmp.Or(m.err, keyErr, valueErr)
	*m.into = append(*m.into, row.Entry[V]{Key: name, Value: converted})
}

// Iterator completes the driver's interface. The driver calls it only on the maps that it writes.
func (*mapTarget[V]) Iterator() drivercolumn.MapIterator { return nil }

// failure returns the first error of Put, which has no result of its own.
func (m *mapTarget[V]) failure() error { return m.err }
