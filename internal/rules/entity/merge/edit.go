package merge

import (
	"encoding/binary"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/tracefold/tracefold/internal/base/row"
)

// An edit is a row that another program has written on top of ours. It outranks every event that arrived before it,
// but only in the columns that it has changed, so that an event which was still queued keeps its other effects.
// The row that it replaced may have been merged away, so the changed columns are found by their digests.

// Digests holds a 4-byte hash of each column and each metadata key of a row. Those of several rows may be joined.
type Digests = []byte

const digestSize = 4

func digestOf(name string, value uint64) uint32 {
	return uint32(xxhash.Sum64(binary.LittleEndian.AppendUint64([]byte(name), value)))
}

func setOf(d Digests) map[uint32]bool {
	set := make(map[uint32]bool, len(d)/digestSize)
	for ; len(d) >= digestSize; d = d[digestSize:] {
		set[binary.LittleEndian.Uint32(d)] = true
	}
	return set
}

// editable is a cell that an edit can change.
type editable interface {
	// hash is that of the value. It is stored, so its definition must not change.
	hash() uint64
	// edit takes the value of a cell of the same type, as of an edit at the given time.
	edit(from editable, at row.Time)
}

// editableState lists the cells of a state, in an order that must not change, and gives its metadata.
type editableState struct {
	cells    []editable
	metadata *metadata
}

func (s *entity) editableState(l layout, others ...editable) editableState {
	cells := make([]editable, 0, len(l.texts)+len(l.numbers)+len(others))
	cells = append(cells, others...)
	for _, column := range l.texts {
		cells = append(cells, column.cell)
	}
	for _, n := range l.numbers {
		cells = append(cells, n)
	}
	return editableState{cells, &s.metadata}
}

func cellDigest(index int, cell editable) uint32 {
	return digestOf(string(rune(index)), cell.hash())
}

func (n *node) digest() uint32 { return digestOf("metadata."+n.key, xxhash.Sum64String(n.text)) }

// digests is for a state that has adopted a row.
func (s editableState) digests() Digests {
	digests := make(Digests, 0, digestSize*(len(s.cells)+len(s.metadata.top.nodes)))
	for i, cell := range s.cells {
		digests = binary.LittleEndian.AppendUint32(digests, cellDigest(i, cell))
	}
	for _, n := range s.metadata.top.nodes {
		digests = binary.LittleEndian.AppendUint32(digests, n.digest())
	}
	return digests
}

// edit takes all that is not in ours from a state that has adopted the edited row.
func (s editableState) edit(edited editableState, ours Digests, at row.Time) {
	unchanged := setOf(ours)
	for i, cell := range edited.cells {
		if !unchanged[cellDigest(i, cell)] {
			s.cells[i].edit(cell, at)
		}
	}
	s.metadata.settle()
	for _, n := range edited.metadata.top.nodes {
		if !unchanged[n.digest()] {
			s.metadata.edit(n, at)
		}
	}
}

// editedAt returns the stamp that a cell with the stamp s has after an edit. The edit replaces the cell's value
// unless that is the same, or the event that set it arrived later.
func (s *stamp) editedAt(at row.Time, same bool) (next *stamp, replaces bool) {
	if s == nil {
		return &stamp{Time: baseTime, Edited: at}, true
	}
	if at > 0 && (same || max(s.Arrival, s.Edited) > at) {
		kept := *s
		kept.Edited = max(s.Edited, at)
		return &kept, false
	}
	return &stamp{Time: baseTime, Edited: max(s.Edited, at)}, true
}

// despite returns the stamp that an event leaves in a cell with the stamp last, or nil if the cell has been edited
// since the event arrived. The cell goes on remembering the edit, because earlier events may yet be replayed.
func (s *stamp) despite(last *stamp) *stamp {
	if last == nil || last.Edited == 0 {
		return s
	}
	if s.Arrival <= last.Edited {
		return nil
	}
	marked := *s
	marked.Edited = last.Edited
	return &marked
}

// over returns the stamp with which an event replaces the value of a cell with the stamp last, or nil if it does not.
func (s *stamp) over(last *stamp) *stamp {
	if !s.after(last) {
		return nil
	}
	return s.despite(last)
}

func (c *cell[T]) take(value T, at row.Time, same bool) {
	next, replaces := c.at.editedAt(at, same)
	c.at = next
	if replaces {
		c.value = value
	}
}

func (n *number) hash() uint64 {
	if n.at == nil {
		return 0
	}
	return uint64(n.value) + 1
}

func (n *number) edit(from editable, at row.Time) {
	if edited := from.(*number); edited.at != nil {
		n.take(edited.value, at, n.value == edited.value)
	}
}

func (t *text) hash() uint64 {
	if !t.isSet() {
		return 0
	}
	return xxhash.Sum64String(t.value)
}

func (t *text) edit(from editable, at row.Time) {
	edited := from.(*text)
	if t.at == nil && !edited.isSet() && at == 0 {
		return
	}
	next, replaces := t.at.editedAt(at, t.hash() == edited.hash())
	t.at = next
	if replaces {
		t.value, t.null = edited.value, !edited.isSet()
	}
}

// hash does not depend on the order of the entries, which another writer need not keep.
func (a *amounts[V]) hash() (sum uint64) {
	for _, e := range a.value {
		sum += xxhash.Sum64(fmt.Append(nil, e.Key, "=", e.Value))
	}
	return sum
}

func (a *amounts[V]) edit(from editable, at row.Time) {
	if edited := from.(*amounts[V]); edited.at != nil {
		a.take(edited.value, at, a.hash() == edited.hash())
	}
}

func (t *tags) hash() (sum uint64) {
	for tag := range t.set {
		sum += xxhash.Sum64String(tag)
	}
	return sum
}

func (t *tags) edit(from editable, at row.Time) {
	edited := from.(*tags)
	t.set, t.size = edited.set, edited.size
	t.edited.value = max(t.edited.value, int64(at))
}

// edit replaces a top-level key with an adopted one.
func (m *metadata) edit(edited *node, at row.Time) {
	n := m.node(&m.top, edited.key)
	next, replaces := n.lastWrite().editedAt(at, n.text == edited.text)
	isObject := n.merged != nil
	if replaces {
		isObject = edited.merged != nil
		*n = node{key: n.key, place: edited.place, text: n.text}
		m.setText(n, edited.text)
	}
	if isObject {
		n.merged = next
	} else {
		n.replaced = next
	}
}
