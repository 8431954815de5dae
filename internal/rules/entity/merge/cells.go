package merge

import (
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
)

// cell is a column's value and the stamp of the event that set it.
type cell[T any] struct {
	at    *stamp
	value T
}

// keepLast takes value if it is the latest so far.
func (c *cell[T]) keepLast(at *stamp, value T) {
	if next := at.over(c.at); next != nil {
		c.at, c.value = next, value
	}
}

// number is the cell of a time, a flag, a whole number or the bits of a float.
type number struct{ cell[int64] }

func (n *number) keepLastTime(at *stamp, t *row.Time) {
	if t != nil {
		n.keepLast(at, int64(*t))
	}
}

func (n *number) keepFirstTime(at *stamp, t *row.Time) {
	if t != nil && at.precedes(n.at) {
		n.at, n.value = at, int64(*t)
	}
}

func (n *number) timeOr(fallback row.Time) row.Time {
	if n.at == nil {
		return fallback
	}
	return row.Time(n.value)
}

func (n *number) nullableTime() *row.Time {
	if n.at == nil {
		return nil
	}
	return new(row.Time(n.value))
}

// text is the cell of a string, which an event may also have cleared.
type text struct {
	at    *stamp
	value string
	null  bool
}

// keepLast takes v if it is the latest so far. A null changes nothing.
func (t *text) keepLast(at *stamp, v jsonv.Value) {
	if v.IsSet() {
		t.keepLastOrClear(at, v)
	}
}

// keepLastOrClear takes v if it is the latest so far, even if it is null.
func (t *text) keepLastOrClear(at *stamp, v jsonv.Value) {
	if !v.Present() {
		return
	}
	if next := at.over(t.at); next != nil {
		t.set(next, v)
	}
}

// keepFirst takes v if it is the earliest so far. A null changes nothing.
func (t *text) keepFirst(at *stamp, v jsonv.Value) {
	if v.IsSet() && at.precedes(t.at) {
		t.set(at, v)
	}
}

func (t *text) set(at *stamp, v jsonv.Value) {
	if *t = (text{at: at, null: !v.IsSet()}); !t.null {
		t.value = storedText(v)
	}
}

func (t *text) isSet() bool { return t.at != nil && !t.null }

func (t *text) or(fallback string) string {
	if !t.isSet() {
		return fallback
	}
	return t.value
}

func (t *text) nullable() *string {
	if !t.isSet() {
		return nil
	}
	return new(t.value)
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

// amounts is the cell of a usage or cost map, which only a map with entries replaces.
type amounts[V any] struct{ cell[row.Map[V]] }

func (a *amounts[V]) replace(at *stamp, m row.Map[V]) {
	if len(m) == 0 {
		return
	}
	next := at.over(a.at)
	if next == nil {
		return
	}
	a.at, a.value = next, make(row.Map[V], len(m))
	for i, e := range m {
		a.value[i] = row.Entry[V]{Key: strings.Clone(e.Key), Value: e.Value}
	}
}

func (a *amounts[V]) size() (bytes int) {
	for _, e := range a.value {
		bytes += entryOverhead + len(e.Key)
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
