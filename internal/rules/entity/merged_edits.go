package entity

import (
	"slices"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/entity/merge"
)

// mergedEdits is what a merged entity knows of what people do to it in Langfuse.
type mergedEdits struct {
	// editable says that people can edit and delete the row.
	editable bool
	// flags are set only for a trace.
	flags    FlagEdits
	goneRows int
	// goneThrough is the last arrival of the events that were in a row which has gone, or 0.
	goneThrough row.Time
	// ownRows are the stored row and the rows that are on their way, oldest first. A stored row with any other version
	// is an edit.
	ownRows []ownRow
}

// ownRow is a version of the row that the merge accounts for.
type ownRow struct {
	version row.Time
	digests merge.Digests
}

func (m *merged[R]) takeEdits(flags FlagEdits) {
	m.editable = true
	m.goneRows = 0
	if m.key.Kind == avro.KindTrace {
		m.flags = flags
	}
}

// restoreEditable is restoreMerge for a row that people may have edited.
func (m *merged[R]) restoreEditable(base *R) {
	if !m.started || m.merge.Restore(m.MergeSummary, base) != nil {
		m.adoptEditable(base)
		return
	}
	m.ownRows = []ownRow{{m.Version, m.Digests}}
	if m.kind.stamps(base).EventTS < m.Version {
		// The row that the summary describes was refused, or the table has been restored.
		m.mergeEdit(base, 0)
	}
}

// adoptEditable takes a row that we have not written, with what it shows of people's acts.
func (m *merged[R]) adoptEditable(base *R) {
	m.adopt(base)
	version := m.kind.stamps(base).EventTS
	m.ownRows = []ownRow{{version, m.merge.Digests(base)}}
	switch adopted := any(base).(type) {
	case *row.Trace:
		// A row that Langfuse wrote after an edit says what has become of the flag since.
		if edited := m.flags.Public.At; edited != 0 && version > edited {
			any(m.merge).(*merge.Trace).Publish(adopted.Public, edited)
		}
	case *row.Score:
		// A score that has an author is that person's edit.
		if adopted.AuthorUserID != nil {
			m.merge.Edit(base, nil, version)
		}
	}
}

// mergeEdits runs for every batch, also while our last rows are on their way. stored is nil if there is no row.
func (m *merged[R]) mergeEdits(stored *R) {
	if stored != nil {
		m.compareStoredRow(stored)
	}
	trace, isTrace := any(m.merge).(*merge.Trace)
	if edit := m.flags.Public; isTrace && edit.At != 0 {
		trace.Publish(edit.Value, edit.At)
	}
	if edit := m.flags.Bookmarked; isTrace && edit.At != 0 {
		trace.Bookmark(edit.Value)
	}
}

// compareStoredRow merges the stored row as an edit, unless it is one of our own.
func (m *merged[R]) compareStoredRow(stored *R) {
	version := m.kind.stamps(stored).EventTS
	index := slices.IndexFunc(m.ownRows, func(own ownRow) bool { return own.version == version })
	if index >= 0 {
		// Nobody can make an edit on top of an earlier row any more.
		m.ownRows = m.ownRows[index:]
		return
	}
	// The row may be ours after all, if a crash came before its summary was stored. Its events then come again.
	// Merging them first lets the columns that they account for keep their rank among the events.
	for _, input := range m.pending {
		if input.Pointer.Arrival <= version {
			m.mergeEvents(input)
		}
	}
	m.mergeEdit(stored, version)
}

// mergeEdit takes the columns in which a row differs from all of our own, as a change that was made at the given time.
func (m *merged[R]) mergeEdit(stored *R, at row.Time) {
	var ownDigests merge.Digests
	for _, own := range m.ownRows {
		ownDigests = append(ownDigests, own.digests...)
	}
	m.merge.Edit(stored, ownDigests, at)

	version := m.kind.stamps(stored).EventTS
	m.ownRows = slices.DeleteFunc(m.ownRows, func(own ownRow) bool { return own.version < version })
	m.ownRows = slices.Insert(m.ownRows, 0, ownRow{version, m.merge.Digests(stored)})
	m.Version = max(m.Version, version)
	m.Hash = 0
}

// wentWithRow reports whether a pointer's events were in a row that has gone. Beside Langfuse, such a row counts as
// deleted along with all the events that it had.
func (m *merged[R]) wentWithRow(pointer *avro.Pointer) bool {
	return m.editable && !pointer.Rebuild && pointer.Arrival <= m.goneThrough
}
