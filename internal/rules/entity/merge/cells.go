package merge

import (
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
)

// cell is a column's value and the stamp of the event that set it.
type cell[T any] struct {
	setBy *stamp
	value T
}

// keepLast takes value if its event is the latest so far.
func (c *cell[T]) keepLast(event *stamp, value T) {
	if next := event.overwrite(c.setBy); next != nil {
		*c = cell[T]{next, value}
	}
}

// number is the cell of a time, a flag, a whole number or the bits of a float.
type number struct{ cell[int64] }

func (c *number) keepLastTime(event *stamp, value *row.Time) {
	if value != nil {
		c.keepLast(event, int64(*value))
	}
}

func (c *number) keepFirstTime(event *stamp, value *row.Time) {
	if value != nil && event.isEarliest(c.setBy) {
		c.cell = cell[int64]{event, int64(*value)}
	}
}

func (c *number) timeOr(fallback row.Time) row.Time {
	if c.setBy == nil {
		return fallback
	}
	return row.Time(c.value)
}

func (c *number) nullableTime() *row.Time {
	if c.setBy == nil {
		return nil
	}
	return new(row.Time(c.value))
}

// text is the cell of a string, which an event may also have cleared.
type text struct {
	setBy *stamp
	value string
	null  bool
}

// keepLast takes value if its event is the latest so far. A null changes nothing.
func (c *text) keepLast(event *stamp, value jsonv.Value) {
	if value.IsSet() {
		c.keepLastOrClear(event, value)
	}
}

// keepLastOrClear takes value if its event is the latest so far. A null clears the cell.
func (c *text) keepLastOrClear(event *stamp, value jsonv.Value) {
	if !value.Present() {
		return
	}
	if next := event.overwrite(c.setBy); next != nil {
		c.set(next, value)
	}
}

// keepFirst takes value if its event is the earliest so far. A null changes nothing.
func (c *text) keepFirst(event *stamp, value jsonv.Value) {
	if value.IsSet() && event.isEarliest(c.setBy) {
		c.set(event, value)
	}
}

func (c *text) set(event *stamp, value jsonv.Value) {
	if value.IsSet() {
		*c = text{setBy: event, value: storedText(value)}
	} else {
		*c = text{setBy: event, null: true}
	}
}

func (c *text) isSet() bool { return c.setBy != nil && !c.null }

func (c *text) or(fallback string) string {
	if !c.isSet() {
		return fallback
	}
	return c.value
}

func (c *text) nullable() *string {
	if !c.isSet() {
		return nil
	}
	return new(c.value)
}

// storedText returns a string as it is and any other value as JSON, in memory of its own.
func storedText(v jsonv.Value) string {
	if v.Kind() == jsonv.Object || v.Kind() == jsonv.Array {
		return v.JSON()
	}
	return strings.Clone(v.Text())
}

// unlessEmpty returns s as a value, or Absent if it is empty.
func unlessEmpty(s string) jsonv.Value {
	if s == "" {
		return jsonv.Value{}
	}
	return jsonv.NewString(s)
}

// amounts is the cell of a usage or cost map.
type amounts[V any] struct{ cell[row.Map[V]] }

// replace takes a copy of entries if their event is the latest so far. An empty map changes nothing.
func (c *amounts[V]) replace(event *stamp, entries row.Map[V]) {
	if len(entries) == 0 {
		return
	}
	next := event.overwrite(c.setBy)
	if next == nil {
		return
	}
	c.setBy = next
	c.value = make(row.Map[V], len(entries))
	for i, entry := range entries {
		c.value[i] = row.Entry[V]{Key: strings.Clone(entry.Key), Value: entry.Value}
	}
}

func (c *amounts[V]) size() (bytes int) {
	for _, entry := range c.value {
		bytes += entryOverhead + len(entry.Key)
	}
	return bytes
}

// The estimates that Size adds to the lengths of strings.
const (
	stateOverhead = 800
	entryOverhead = 48
	nodeOverhead  = 160
)

func cloneNullable(s *string) *string {
	if s == nil {
		return nil
	}
	return new(strings.Clone(*s))
}
