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

// addMetadata records the shape of m, and the top-level values that stored does not have as they are.
// The keys of stored are those of m in the same order, less any that tool extraction removed.
func (w *summaryWriter) addMetadata(m *metadata, stored row.Map[string]) {
	m.settle()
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

// restoreMetadata joins the recorded shape with the stored values. A row is written before its summary, so it can be
// ahead; a key that it lacks is left for the events that are read again.
func (r *summaryReader) restoreMetadata(m *metadata, stored row.Map[string]) {
	values := make(map[string]string, len(stored))
	for _, e := range stored {
		values[e.Key] = e.Value
	}
	for place := 0; len(r.Metadata) > 0 && !r.damaged; place++ {
		record := r.nextKey()
		text, found := values[record.Key]
		if record.Value != nil {
			text, found = *record.Value, true
		}
		var object jsonv.Value
		if record.Inner != nil {
			object = parse(text)
		}
		if n := r.restoreKey(m, &m.top, record, place, found, object, 0); n != nil {
			m.setText(n, strings.Clone(text))
			n.stale = n.inner != nil
		}
	}
}

func (r *summaryReader) nextKey() (record keyRecord) {
	if len(r.Metadata) == 0 {
		r.damaged = true
		return record
	}
	record, r.Metadata = r.Metadata[0], r.Metadata[1:]
	return record
}

// restoreKey reads the records inside record, and adds its node to b if its value was found.
func (r *summaryReader) restoreKey(m *metadata, b *branch, record keyRecord, place int, found bool, value jsonv.Value, depth int) *node {
	restored := node{replaced: r.stamp(record.Replaced), merged: r.stamp(record.Merged), place: place}
	if restored.lastWrite() == nil || depth > jsonv.MaxDepth {
		r.damaged = true
		return nil
	}
	if record.Inner != nil {
		restored.inner = new(branch)
		members := make(map[string]jsonv.Value, len(value.Members()))
		for _, member := range value.Members() {
			members[member.Key] = member.Value
		}
		for i := 0; i < *record.Inner && !r.damaged; i++ {
			inner := r.nextKey()
			v := members[inner.Key]
			if n := r.restoreKey(m, restored.inner, inner, i, v.Present(), v, depth+1); n != nil && n.inner == nil {
				m.setText(n, strings.Clone(v.JSON()))
			}
		}
	}
	if !found {
		return nil
	}
	n := m.node(b, record.Key)
	restored.key = n.key
	*n = restored
	return n
}
