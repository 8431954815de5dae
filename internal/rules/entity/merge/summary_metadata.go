package merge

import (
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
)

// keyRecord is a node of the metadata in a summary. The records of its inner keys follow it.
type keyRecord struct {
	Key      string   `col:"key"`
	Replaced stampRef `col:"replaced"`
	Merged   stampRef `col:"merged"`
	Inner    *int     `col:"inner"`
	Value    *string  `col:"value"`
}

// addMetadata records the keys of m with their stamps, and each top-level value that differs from the stored one.
// stored has the keys of m in the same order, except for any that tool extraction has removed.
func (w *summaryWriter) addMetadata(m *metadata, stored row.Map[string]) {
	m.normalize()
	w.Metadata = make([]keyRecord, 0, len(m.top.nodes))
	for _, n := range m.top.nodes {
		value := &n.text
		if len(stored) > 0 && stored[0].Key == n.key {
			if stored[0].Value == n.text {
				value = nil
			}
			stored = stored[1:]
		}
		w.addKey(n, value)
	}
}

func (w *summaryWriter) addKey(n *node, value *string) {
	record := keyRecord{Key: n.key, Replaced: w.ref(n.replaced), Merged: w.ref(n.merged), Value: value}
	if n.inner == nil {
		w.Metadata = append(w.Metadata, record)
		return
	}
	record.Inner = new(len(n.inner.nodes))
	w.Metadata = append(w.Metadata, record)
	for _, inner := range n.inner.nodes {
		w.addKey(inner, nil)
	}
}

// restoreMetadata joins the recorded keys with the stored values. A row is written before its summary, so the row can
// be newer and lack a key. Such a key is left out, and the events that are read again bring it back.
func (r *summaryReader) restoreMetadata(m *metadata, stored row.Map[string]) {
	values := make(map[string]string, len(stored))
	for _, entry := range stored {
		values[entry.Key] = entry.Value
	}
	for position := 0; len(r.Metadata) > 0 && !r.damaged; position++ {
		record := r.nextKey()
		text, found := values[record.Key]
		if record.Value != nil {
			text, found = *record.Value, true
		}
		var object jsonv.Value
		if record.Inner != nil {
			object = parse(text)
		}
		restored := r.restoreNode(m, record, object, 0)
		if found && !r.damaged {
			restored.stale = restored.inner != nil
			m.insert(&m.top, restored, position, text)
		}
	}
}

func (r *summaryReader) nextKey() keyRecord {
	if len(r.Metadata) == 0 {
		r.damaged = true
		return keyRecord{}
	}
	record := r.Metadata[0]
	r.Metadata = r.Metadata[1:]
	return record
}

// restoreNode returns the node of a record. It reads the records of the inner keys, and keeps the keys that value has.
func (r *summaryReader) restoreNode(m *metadata, record keyRecord, value jsonv.Value, depth int) node {
	restored := node{key: record.Key, replaced: r.stamp(record.Replaced), merged: r.stamp(record.Merged)}
	if restored.lastWrite() == nil || depth > jsonv.MaxDepth {
		r.damaged = true
	}
	if record.Inner == nil || r.damaged {
		return restored
	}
	restored.inner = new(branch)
	members := make(map[string]jsonv.Value, len(value.Members()))
	for _, member := range value.Members() {
		members[member.Key] = member.Value
	}
	for position := 0; position < *record.Inner && !r.damaged; position++ {
		innerRecord := r.nextKey()
		innerValue, found := members[innerRecord.Key]
		inner := r.restoreNode(m, innerRecord, innerValue, depth+1)
		if !found || r.damaged {
			continue
		}
		var text string
		if inner.inner == nil {
			text = innerValue.JSON()
		}
		m.insert(restored.inner, inner, position, text)
	}
	return restored
}

// insert adds a restored node to b, with a copy of its key and of its text.
func (m *metadata) insert(b *branch, restored node, position int, text string) {
	n := m.node(b, restored.key)
	restored.key = n.key
	restored.position = position
	*n = restored
	m.setText(n, strings.Clone(text))
}
