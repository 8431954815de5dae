package sim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

const day = 24 * 3_600_000 * row.Millisecond

// tableNames are the tables of the in-memory ClickHouse, apart from that of the markers.
var tableNames = []string{
	row.Traces, row.Observations, row.Scores, row.Staging, row.EventsFull, row.EventsCore, row.Summaries,
}

// rowID names an entity within a table. Only a span or a summary has an owner: its trace, or its kind and entity.
type rowID struct{ project, owner, id string }

// sortKey is the key under which a table's merges keep one version.
type sortKey struct {
	rowID
	typeOrName string
	time       row.Time
}

// storedRow is one physical row, with the columns that the queries go by.
type storedRow struct {
	// value points to a row type, and is never changed.
	value any
	sortKey
	version   row.Time
	tombstone bool
	// dated is the row's own time, and created its created_at.
	dated, created           row.Time
	name                     string
	trace, userID, sessionID string

	block, offset uint64
	// hidden says that a delete has masked the row. Its bytes are still there.
	hidden bool
}

// table holds its rows in the order of their inserts.
type table []*storedRow

func textOf(nullable *string) string { return *cmp.Or(nullable, new("")) }

func newStoredRow(value any) *storedRow {
	s := &storedRow{value: value}
	var stamps row.Stamps
	switch r := value.(type) {
	case *row.Trace:
		s.sortKey = traceSortKey(row.TraceKey{ProjectID: r.ProjectID, ID: r.ID, Timestamp: r.Timestamp})
		s.dated, s.name, s.trace, stamps = r.Timestamp, r.Name, r.ID, r.Stamps
		s.userID, s.sessionID = textOf(r.UserID), textOf(r.SessionID)
	case *row.Observation:
		key := row.ObservationKey{ProjectID: r.ProjectID, ID: r.ID, Type: r.Type, StartTime: r.StartTime}
		s.sortKey = observationSortKey(key)
		s.dated, s.name, s.trace, stamps = r.StartTime, r.Name, r.TraceID, r.Stamps
	case *row.Staged:
		s.sortKey = sortKey{rowID: rowID{r.ProjectID, r.TraceID, r.ID}, time: r.EventTS}
		s.dated, s.name, s.trace, stamps = r.StartTime, r.Name, r.TraceID, r.Stamps
	case *row.Score:
		s.sortKey = scoreSortKey(row.ScoreKey{ProjectID: r.ProjectID, ID: r.ID, Name: r.Name, Timestamp: r.Timestamp})
		s.dated, s.name, s.trace, stamps = r.Timestamp, r.Name, textOf(r.TraceID), r.Stamps
		s.sessionID = textOf(r.SessionID)
	case *row.Event:
		s.sortKey = spanSortKey(r.Key())
		s.dated, s.name, s.trace, stamps = r.StartTime, r.Name, r.TraceID, r.Stamps
		s.userID, s.sessionID = r.UserID, r.SessionID
	case *row.Summary:
		s.sortKey = sortKey{rowID: rowID{r.ProjectID, r.Kind + "/" + r.ID, r.SubKey}}
		info := entity.DeletionInfoOf(r)
		s.dated, s.trace = r.Time, info.TraceID
		if isOfTrace(r) {
			s.trace = r.ID
		}
		stamps = row.Stamps{CreatedAt: info.Created, EventTS: row.Time(r.Sequence)}
	}
	s.created, s.version, s.tombstone = stamps.CreatedAt, stamps.EventTS, stamps.IsDeleted != 0
	return s
}

func traceSortKey(k row.TraceKey) sortKey {
	return sortKey{rowID: rowID{project: k.ProjectID, id: k.ID}, time: k.Timestamp.Floor(day)}
}

func observationSortKey(k row.ObservationKey) sortKey {
	return sortKey{rowID{project: k.ProjectID, id: k.ID}, k.Type, k.StartTime.Floor(day)}
}

func scoreSortKey(k row.ScoreKey) sortKey {
	return sortKey{rowID{project: k.ProjectID, id: k.ID}, k.Name, k.Timestamp.Floor(day)}
}

func spanSortKey(k row.SpanKey) sortKey {
	return sortKey{rowID: rowID{k.ProjectID, k.TraceID, k.SpanID}, time: k.StartTime}
}

func (id rowID) String() string {
	parts := []string{id.project, shortID(id.owner), shortID(id.id)}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "/")
}

func (s *storedRow) String() string {
	switch _, isSummary := s.value.(*row.Summary); {
	case isSummary:
		return s.rowID.String()
	case s.tombstone:
		return fmt.Sprint(s.rowID, " at ", clock(s.dated), " tombstone ", clock(s.version))
	default:
		return fmt.Sprint(s.rowID, " at ", clock(s.dated), " version ", clock(s.version))
	}
}

// where returns the rows that are not hidden and meet a condition.
func (t table) where(condition func(*storedRow) bool) table {
	var found table
	for _, s := range t {
		if !s.hidden && condition(s) {
			found = append(found, s)
		}
	}
	return found
}

func (t table) visible() table { return t.where(func(*storedRow) bool { return true }) }

// newestBy keeps the highest version for each key, and of equal versions the later insert.
func newestBy[K comparable](t table, keyOf func(*storedRow) K) table {
	newest := map[K]*storedRow{}
	for _, s := range t {
		if other := newest[keyOf(s)]; other == nil || s.version >= other.version {
			newest[keyOf(s)] = s
		}
	}
	return t.where(func(s *storedRow) bool { return newest[keyOf(s)] == s })
}

func bySortKey(s *storedRow) sortKey { return s.sortKey }

func byID(s *storedRow) rowID { return s.rowID }

func (t table) withoutTombstones() table {
	return t.where(func(s *storedRow) bool { return !s.tombstone })
}

// final is what a query with FINAL sees.
func (t table) final() table { return newestBy(t.visible(), bySortKey).withoutTombstones() }

// merge does what a background merge of some adjacent parts does: it keeps one version at each of their sort keys.
func (t table) merge(firstBlock, lastBlock uint64) table {
	merged := func(s *storedRow) bool { return !s.hidden && s.block >= firstBlock && s.block <= lastBlock }
	kept := newestBy(t.where(merged), bySortKey)
	return slices.DeleteFunc(t, func(s *storedRow) bool { return merged(s) && !slices.Contains(kept, s) })
}

// liveAt returns a copy of each entity's newest version at any of the keys, unless that is a tombstone.
func liveAt[R, K any](t table, codec *avro.Codec[R], keys []K, sortKeyOf func(K) sortKey) []R {
	wanted := map[sortKey]bool{}
	for _, key := range keys {
		wanted[sortKeyOf(key)] = true
	}
	live := newestBy(t.where(func(s *storedRow) bool { return wanted[s.sortKey] }), byID).withoutTombstones()
	rows := make([]R, len(live))
	for i, s := range live {
		// These are bytes that we have just encoded.
		_ = codec.Decode(codec.Append(nil, s.value.(*R)), &rows[i])
	}
	return rows
}

// shortID leaves out the zeros that pad an OTLP id.
func shortID(id string) string { return strings.ReplaceAll(id, "00", "") }

// clock shows a time without its year and month.
func clock(t row.Time) string { return t.Std().UTC().Format("2T15:04:05.999999") }
