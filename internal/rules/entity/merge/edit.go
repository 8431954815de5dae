package merge

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/tracefold/tracefold/internal/base/row"
)

// An edit is a row that another program has written on top of ours. The edit outranks every event that arrived before
// it, but only in the columns that it has changed, so an event that was still queued keeps its other effects.
// ClickHouse may already have merged our own row away, so we find the changed columns by comparing digests.

// Digests holds a 4-byte hash of each column and each metadata key of a row.
// The digests of several rows may be concatenated.
type Digests = []byte

const digestSize = 4

func digestOf(name string, value uint64) uint32 {
	return uint32(xxhash.Sum64(binary.LittleEndian.AppendUint64([]byte(name), value)))
}

func setOf(digests Digests) map[uint32]bool {
	set := make(map[uint32]bool, len(digests)/digestSize)
	for ; len(digests) >= digestSize; digests = digests[digestSize:] {
		set[binary.LittleEndian.Uint32(digests)] = true
	}
	return set
}

// editable is a cell that an edit can change.
type editable interface {
	// hash returns a hash of the value. The hash is stored, so its definition must not change.
	hash() uint64
	// edit takes the value of a cell of the same type, as of an edit at the given time.
	edit(from editable, editedAt row.Time)
	// stampField returns where the cell keeps its stamp.
	stampField() **stamp
}

// editableState lists the cells of a state, in an order that must not change, and gives its metadata.
type editableState struct {
	cells []editable
	// immutable are those of the cells that keep the first event's value. Nobody edits them, so a row that differs in
	// one only shows the fallback that it had while no event gave a value.
	immutable []editable
	metadata  *metadata
}

func (state *entity) editableState(bound columns, others ...editable) editableState {
	cells := make([]editable, 0, len(others)+len(bound.texts)+len(bound.numbers))
	cells = append(cells, others...)
	for _, column := range bound.texts {
		cells = append(cells, column.cell)
	}
	for _, number := range bound.numbers {
		cells = append(cells, number)
	}
	return editableState{cells, bound.immutable, &state.metadata}
}

func cellDigest(index int, cell editable) uint32 {
	return digestOf(string(rune(index)), cell.hash())
}

func (n *node) digest() uint32 { return digestOf("metadata."+n.key, xxhash.Sum64String(n.text)) }

// digests returns the digests of the row that the state has adopted.
func (state editableState) digests() Digests {
	digests := make(Digests, 0, digestSize*(len(state.cells)+len(state.metadata.top.nodes)))
	for i, cell := range state.cells {
		digests = binary.LittleEndian.AppendUint32(digests, cellDigest(i, cell))
	}
	for _, n := range state.metadata.top.nodes {
		digests = binary.LittleEndian.AppendUint32(digests, n.digest())
	}
	return digests
}

// edit takes each column and metadata key of the edited row that none of our own rows has had.
func (state editableState) edit(edited editableState, ours Digests, editedAt row.Time) {
	unchanged := setOf(ours)
	for i, cell := range edited.cells {
		if !unchanged[cellDigest(i, cell)] && !slices.Contains(state.immutable, state.cells[i]) {
			state.cells[i].edit(cell, editedAt)
		}
	}
	state.metadata.normalize()
	for _, n := range edited.metadata.top.nodes {
		if !unchanged[n.digest()] {
			state.metadata.edit(n, editedAt)
		}
	}
}

func (c *cell[T]) stampField() **stamp { return &c.setBy }

func (c *text) stampField() **stamp { return &c.setBy }

// stampField returns a stamp that is always nil, because tags are a union.
func (c *tags) stampField() **stamp { return &c.editedAt.setBy }

func (c *cell[T]) takeEdit(value T, editedAt row.Time, sameValue bool) {
	next, replaces := c.setBy.afterEdit(editedAt, sameValue)
	c.setBy = next
	if replaces {
		c.value = value
	}
}

func (c *number) hash() uint64 {
	if c.setBy == nil {
		return 0
	}
	return uint64(c.value) + 1
}

func (c *number) edit(from editable, editedAt row.Time) {
	edited := from.(*number)
	if edited.setBy != nil {
		c.takeEdit(edited.value, editedAt, c.value == edited.value)
	}
}

func (c *text) hash() uint64 {
	if !c.isSet() {
		return 0
	}
	return xxhash.Sum64String(c.value)
}

func (c *text) edit(from editable, editedAt row.Time) {
	edited := from.(*text)
	if c.setBy == nil && !edited.isSet() && editedAt == 0 {
		return
	}
	next, replaces := c.setBy.afterEdit(editedAt, c.hash() == edited.hash())
	c.setBy = next
	if replaces {
		c.value = edited.value
		c.null = !edited.isSet()
	}
}

// hash does not depend on the order of the entries, which another writer need not keep.
func (c *amounts[V]) hash() (sum uint64) {
	for _, entry := range c.value {
		sum += xxhash.Sum64(fmt.Append(nil, entry.Key, "=", entry.Value))
	}
	return sum
}

func (c *amounts[V]) edit(from editable, editedAt row.Time) {
	edited := from.(*amounts[V])
	if edited.setBy != nil {
		c.takeEdit(edited.value, editedAt, c.hash() == edited.hash())
	}
}

func (c *tags) hash() (sum uint64) {
	for tag := range c.set {
		sum += xxhash.Sum64String(tag)
	}
	return sum
}

func (c *tags) edit(from editable, editedAt row.Time) {
	edited := from.(*tags)
	c.set = edited.set
	c.size = edited.size
	c.editedAt.value = max(c.editedAt.value, int64(editedAt))
}

// edit replaces a top-level key with the same key of the edited row.
func (m *metadata) edit(edited *node, editedAt row.Time) {
	n := m.node(&m.top, edited.key)
	next, replaces := n.lastWrite().afterEdit(editedAt, n.text == edited.text)
	isObject := n.merged != nil
	if replaces {
		isObject = edited.merged != nil
		*n = node{key: n.key, position: edited.position, text: n.text}
		m.setText(n, edited.text)
	}
	if isObject {
		n.merged = next
	} else {
		n.replaced = next
	}
}
