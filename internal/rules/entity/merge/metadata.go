package merge

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
)

// metadata merges objects by key at any depth. A value other than an object replaces what was at its key, and any later
// value replaces it in turn.
//
// Keys are ordered by their last writes. Ordering them by their first writes would mean keeping every write, because
// a late event can replace an object and so erase the first write of a key but not the second.
type metadata struct {
	top branch
	// size is exact after normalize. Until then it may count values that have been replaced.
	size int
}

// node is one key, at any depth.
type node struct {
	key string
	// replaced is the last write of something other than an object. It erases every earlier write at or below the key.
	replaced *stamp
	// merged is the last write of an object, if that came after replaced.
	merged *stamp
	// position is the key's index in the object that last wrote it.
	position int
	// text is a top-level key's value as it is stored, or a nested value other than an object as JSON.
	text string
	// inner holds the keys of an object. A top-level object that only one event wrote has just its text.
	inner *branch
	// stale says that inner has changed since the text of this top-level key was printed.
	stale bool
}

func (n *node) lastWrite() *stamp { return cmp.Or(n.merged, n.replaced) }

// branch holds the keys of one object.
type branch struct {
	nodes []*node
	// index is built once there are too many nodes to scan.
	index map[string]*node
}

const scanLimit = 16

// node returns the node of key, which it adds if need be.
func (m *metadata) node(b *branch, key string) *node {
	if n := b.find(key); n != nil {
		return n
	}
	n := &node{key: strings.Clone(key)}
	b.nodes = append(b.nodes, n)
	if b.index != nil {
		b.index[n.key] = n
	}
	m.size += nodeOverhead + len(key)
	return n
}

func (b *branch) find(key string) *node {
	if b.index == nil && len(b.nodes) > scanLimit {
		b.index = make(map[string]*node, len(b.nodes))
		for _, n := range b.nodes {
			b.index[n.key] = n
		}
	}
	if b.index != nil {
		return b.index[key]
	}
	for _, n := range b.nodes {
		if n.key == key {
			return n
		}
	}
	return nil
}

func (m *metadata) setText(n *node, text string) {
	m.size += len(text) - len(n.text)
	n.text = text
}

// merge folds in the metadata of one event.
func (m *metadata) merge(event *stamp, object jsonv.Value) {
	for position, member := range object.Members() {
		n := m.node(&m.top, member.Key)
		write := event.unlessEdited(n.lastWrite())
		if write != nil && n.accepts(write) {
			m.writeTopLevel(n, write, position, member.Value)
		}
	}
}

func (m *metadata) writeTopLevel(n *node, write *stamp, position int, value jsonv.Value) {
	switch {
	case value.Kind() != jsonv.Object:
		if n.replace(write, position) {
			m.setText(n, storedText(value))
		}
		n.stale = n.inner != nil
	case n.merged == nil, n.inner == nil && write.compare(n.merged) == 0:
		// Most objects are written only once, so the first write is kept as text.
		n.merged = write
		n.position = position
		m.setText(n, value.JSON())
	default:
		if n.inner == nil {
			n.inner = new(branch)
			m.mergeKeys(n.inner, n.merged, parse(n.text))
		}
		// The first write was printed and parsed again, which moves keys that are numbers to the front. This write
		// goes the same way, so that the positions do not depend on which write came first.
		m.mergeObject(n, write, position, parse(value.JSON()))
		n.stale = true
	}
}

// parse returns the value of a JSON text, or Absent.
func parse(text string) jsonv.Value {
	v, _ := jsonv.Parse(text)
	return v
}

// accepts reports whether a write can change n, because no later write has erased it.
func (n *node) accepts(write *stamp) bool { return !n.replaced.after(write) }

// replace records the write of something other than an object, and reports whether that is now the node's value.
// If a later write has made the node an object, normalize drops the inner keys that this write erases. Dropping them
// here would take quadratic time.
func (n *node) replace(write *stamp, position int) bool {
	n.replaced = write
	if n.merged.after(write) {
		return false
	}
	n.merged = nil
	n.inner = nil
	n.position = position
	return true
}

func (m *metadata) mergeObject(n *node, write *stamp, position int, object jsonv.Value) {
	if n.inner == nil {
		n.inner = new(branch)
		m.setText(n, "")
	}
	if !n.merged.after(write) {
		n.merged = write
		n.position = position
	}
	m.mergeKeys(n.inner, write, object)
}

func (m *metadata) mergeKeys(b *branch, write *stamp, object jsonv.Value) {
	for position, member := range object.Members() {
		n := m.node(b, member.Key)
		if !n.accepts(write) {
			continue
		}
		if member.Value.Kind() == jsonv.Object {
			m.mergeObject(n, write, position, member.Value)
		} else if n.replace(write, position) {
			m.setText(n, strings.Clone(member.Value.JSON()))
		}
	}
}

// normalize drops what has been erased, orders the keys, and brings each top-level text up to date.
func (m *metadata) normalize() {
	m.size = m.top.normalize(nil)
	for _, n := range m.top.nodes {
		if n.stale {
			m.setText(n, string(n.inner.appendJSON(nil)))
			n.stale = false
		}
	}
}

// normalize drops the keys last written before erasure, orders the rest, and returns their size.
func (b *branch) normalize(erasure *stamp) (size int) {
	before := len(b.nodes)
	b.nodes = slices.DeleteFunc(b.nodes, func(n *node) bool { return erasure.after(n.lastWrite()) })
	if len(b.nodes) < before {
		b.index = nil
	}
	slices.SortFunc(b.nodes, func(x, y *node) int {
		return cmp.Or(x.lastWrite().compare(y.lastWrite()), cmp.Compare(x.position, y.position))
	})
	for _, n := range b.nodes {
		size += nodeOverhead + len(n.key) + len(n.text)
		switch {
		case n.inner == nil:
		case n.replaced.after(erasure):
			size += n.inner.normalize(n.replaced)
		default:
			size += n.inner.normalize(erasure)
		}
	}
	return size
}

func (b *branch) appendJSON(out []byte) []byte {
	out = append(out, '{')
	for i, n := range b.nodes {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(jsonv.AppendQuoted(out, n.key), ':')
		if n.inner != nil {
			out = n.inner.appendJSON(out)
		} else {
			out = append(out, n.text...)
		}
	}
	return append(out, '}')
}

// column returns the metadata as it is stored.
func (m *metadata) column() row.Map[string] {
	if len(m.top.nodes) == 0 {
		return nil
	}
	m.normalize()
	column := make(row.Map[string], len(m.top.nodes))
	for i, n := range m.top.nodes {
		column[i] = row.Entry[string]{Key: n.key, Value: n.text}
	}
	return column
}

// adopt takes a stored column. The column does not tell an object from a string that holds an object's JSON, so both
// count as objects.
func (m *metadata) adopt(base *stamp, column row.Map[string]) {
	for position, entry := range column {
		n := m.node(&m.top, entry.Key)
		n.position = position
		if strings.HasPrefix(entry.Value, "{") && parse(entry.Value).Kind() == jsonv.Object {
			n.replaced, n.merged = nil, base
		} else {
			n.replaced, n.merged = base, nil
		}
		m.setText(n, strings.Clone(entry.Value))
	}
}
