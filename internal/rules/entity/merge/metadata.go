package merge

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
)

// metadata merges objects by key at any depth. Any other value replaces what was at its key, and is replaced by
// whatever comes later.
//
// Keys are in the order of their last writes. The order of first writes cannot be known without keeping every write:
// a late event can replace an object and so erase just the first.
type metadata struct {
	top branch
	// size is exact after settle. Until then it may count values that have been replaced.
	size int
}

// node is one key, at any depth.
type node struct {
	key string
	// replaced is the last write of something other than an object. It erases every earlier write at or below the key.
	replaced *stamp
	// merged is the last write of an object, if that came after replaced.
	merged *stamp
	// place is the key's position among those of its last write.
	place int
	// text is a top-level key's value as it is stored, or a nested value other than an object as JSON.
	text string
	// inner holds the keys of an object. A top-level object that only one event wrote has just its text.
	inner *branch
	// stale says that a top-level key's text lags behind inner.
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
	if b.index == nil && len(b.nodes) > scanLimit {
		b.index = make(map[string]*node, len(b.nodes))
		for _, n := range b.nodes {
			b.index[n.key] = n
		}
	}
	if n := b.index[key]; n != nil {
		return n
	}
	for i := 0; b.index == nil && i < len(b.nodes); i++ {
		if b.nodes[i].key == key {
			return b.nodes[i]
		}
	}
	n := &node{key: strings.Clone(key)}
	if b.nodes = append(b.nodes, n); b.index != nil {
		b.index[n.key] = n
	}
	m.size += nodeOverhead + len(key)
	return n
}

func (m *metadata) setText(n *node, text string) {
	m.size += len(text) - len(n.text)
	n.text = text
}

// merge folds in the metadata of one event.
func (m *metadata) merge(event *stamp, object jsonv.Value) {
	for place, member := range object.Members() {
		n, isObject := m.node(&m.top, member.Key), member.Value.Kind() == jsonv.Object
		at := event.despite(n.lastWrite())
		switch {
		case at == nil || !n.open(at):
		case !isObject:
			if n.replace(at, place) {
				m.setText(n, storedText(member.Value))
			}
			n.stale = n.inner != nil
		case n.merged == nil:
			n.merged, n.place = at, place
			m.setText(n, member.Value.JSON())
		default:
			if n.inner == nil {
				n.inner = new(branch)
				m.mergeKeys(n.inner, n.merged, parse(n.text))
			}
			// Printing puts keys that are numbers first. The places must be the same as if this event had come first.
			m.mergeObject(n, at, place, parse(member.Value.JSON()))
			n.stale = true
		}
	}
}

// parse returns the value of a JSON text, or Absent.
func parse(text string) jsonv.Value {
	v, _ := jsonv.Parse(text)
	return v
}

// open reports whether a write to n can matter: it is neither erased nor a repeat of the last one.
func (n *node) open(at *stamp) bool { return at.after(n.replaced) && at.compare(n.merged) != 0 }

// replace records the write of something other than an object, and reports whether that is now the value.
// If it is not, settle drops the inner keys that it erases: doing so here would take quadratic time.
func (n *node) replace(at *stamp, place int) bool {
	if n.replaced = at; n.merged.after(at) {
		return false
	}
	n.merged, n.inner, n.place = nil, nil, place
	return true
}

func (m *metadata) mergeObject(n *node, at *stamp, place int, object jsonv.Value) {
	if n.inner == nil {
		n.inner = new(branch)
		m.setText(n, "")
	}
	if at.after(n.merged) {
		n.merged, n.place = at, place
	}
	m.mergeKeys(n.inner, at, object)
}

func (m *metadata) mergeKeys(b *branch, at *stamp, object jsonv.Value) {
	for place, member := range object.Members() {
		switch n := m.node(b, member.Key); {
		case !n.open(at):
		case member.Value.Kind() == jsonv.Object:
			m.mergeObject(n, at, place, member.Value)
		case n.replace(at, place):
			m.setText(n, strings.Clone(member.Value.JSON()))
		}
	}
}

// settle drops what has been erased, orders the keys, and brings each top-level text up to date.
func (m *metadata) settle() {
	m.size = m.top.settle(nil)
	for _, n := range m.top.nodes {
		if n.stale {
			m.setText(n, string(n.inner.appendJSON(nil)))
			n.stale = false
		}
	}
}

// settle drops the keys last written before erasure, orders the rest, and returns their size.
func (b *branch) settle(erasure *stamp) (size int) {
	before := len(b.nodes)
	b.nodes = slices.DeleteFunc(b.nodes, func(n *node) bool { return erasure.after(n.lastWrite()) })
	if len(b.nodes) < before {
		b.index = nil
	}
	slices.SortFunc(b.nodes, func(x, y *node) int {
		return cmp.Or(x.lastWrite().compare(y.lastWrite()), cmp.Compare(x.place, y.place))
	})
	for _, n := range b.nodes {
		size += nodeOverhead + len(n.key) + len(n.text)
		switch {
		case n.inner == nil:
		case n.replaced.after(erasure):
			size += n.inner.settle(n.replaced)
		default:
			size += n.inner.settle(erasure)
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
		if out = append(jsonv.AppendQuoted(out, n.key), ':'); n.inner != nil {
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
	m.settle()
	column := make(row.Map[string], len(m.top.nodes))
	for i, n := range m.top.nodes {
		column[i] = row.Entry[string]{Key: n.key, Value: n.text}
	}
	return column
}

// adopt takes a stored column. That does not tell an object from a string that spells one, so both count as objects.
func (m *metadata) adopt(base *stamp, column row.Map[string]) {
	for place, e := range column {
		n := m.node(&m.top, e.Key)
		n.replaced, n.merged, n.place = base, nil, place
		if strings.HasPrefix(e.Value, "{") && parse(e.Value).Kind() == jsonv.Object {
			n.replaced, n.merged = nil, base
		}
		m.setText(n, strings.Clone(e.Value))
	}
}
