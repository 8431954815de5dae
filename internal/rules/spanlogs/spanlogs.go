// Package spanlogs keeps the GenAI log records of one span. They are a set: neither the order in which they come nor
// a repeat changes what they say.
//
// The set is stored in two summaries, which are always written together. The small Index comes with every lookup of
// the span's entity. The RecordList is read only when the span or more records come, and is in memory only until
// what follows from that is stored.
package spanlogs

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/otlp"
	"github.com/tracefold/tracefold/internal/rules/spanmap"
)

// A span takes no further record once it has this many, or this many bytes of them.
const (
	MaxRecords = 10_000
	MaxBytes   = 16 << 20
)

const (
	// setOverhead and recordOverhead are roughly the memory of a set and of a loaded record, without their text.
	setOverhead    = 300
	recordOverhead = 100
	day            = 24 * 3600 * 1000 * row.Millisecond
)

// ErrFull refuses the log records of a span that has reached a limit.
var ErrFull = fmt.Errorf("a span already has the limit of %d log events or %d bytes of them", MaxRecords, MaxBytes)

// Set is the log records of one span. Its zero value is empty.
//
// A batch calls Add for each record, then Load if the set is not Loaded, then Merge, and then Content and Encode.
type Set struct {
	Index
	// sequence and time are those of the summaries that were written last.
	sequence uint64
	time     row.Time
	// records are in order. They are nil until they have been loaded.
	records []Record
	// unread says that there are stored records which have not been loaded.
	unread bool
	// added wait for Merge, and sources are the pointers that brought them.
	added   []Record
	sources []*avro.Pointer
	// unsaved says that Merge has changed the records since they were encoded.
	unsaved bool
}

// Restore returns the set that a stored index describes.
func Restore(index Index, sequence uint64, time row.Time) *Set {
	return &Set{Index: index, sequence: sequence, time: time, unread: true}
}

// Add takes the record at a position of the payload that p points to. Its only error is ErrFull.
func (s *Set) Add(p *avro.Pointer, position int, record *otlp.LogRecord) error {
	at, known := slices.BinarySearch(s.IDs, record.ID)
	if !known {
		if len(s.IDs) >= MaxRecords || s.Bytes >= MaxBytes {
			return ErrFull
		}
		s.IDs = slices.Insert(s.IDs, at, record.ID)
		s.Bytes += len(record.Data)
	}
	if s.TraceID == "" {
		s.TraceID = strings.Clone(record.TraceID)
	}
	s.added = append(s.added, Record{record.ID, record.Time, record.Observed, p.Arrival, position, record.Data})
	if len(s.sources) == 0 || s.sources[len(s.sources)-1] != p {
		s.sources = append(s.sources, p)
	}
	return nil
}

// Pending reports whether records have been added since the last Merge.
func (s *Set) Pending() bool { return len(s.added) > 0 }

// Loaded reports whether the set has its stored records.
func (s *Set) Loaded() bool { return !s.unread }

// Load gives the set its stored records. They are nil if they have gone, as they do when they expire.
func (s *Set) Load(stored []Record) {
	s.records = stored
	s.unread = false
}

// Merge takes in the added records. If that changes the set, or one was forced, it returns their pointers.
func (s *Set) Merge() (sources []*avro.Pointer) {
	if !s.Pending() {
		return nil
	}
	// Of the copies of a record, the one that was sent first counts.
	all := slices.Concat(s.records, s.added)
	slices.SortFunc(all, byArrival)
	seen := make(map[uint64]bool, len(all))
	all = slices.DeleteFunc(all, func(r Record) bool {
		repeat := seen[r.ID]
		seen[r.ID] = true
		return repeat
	})
	slices.SortFunc(all, byTime)

	same := slices.EqualFunc(all, s.records, func(a, b Record) bool { return byArrival(a, b) == 0 })
	forced := slices.ContainsFunc(s.sources, func(p *avro.Pointer) bool { return p.Force })
	sources = s.sources
	s.added, s.sources = nil, nil
	if same && !forced {
		return nil
	}
	s.records = all
	s.unsaved = true
	s.reindex()
	return sources
}

func (s *Set) reindex() {
	s.Index = Index{TraceID: s.TraceID, IDs: s.IDs[:0], First: s.records[0].Arrival}
	for i := range s.records {
		r := &s.records[i]
		s.IDs = append(s.IDs, r.ID)
		s.Bytes += len(r.Data)
		s.First = min(s.First, r.Arrival)
		s.Newest = max(s.Newest, r.Arrival)
	}
	slices.Sort(s.IDs)
}

// Content returns what the records say of their span.
func (s *Set) Content() spanmap.LogContent {
	events := make([]otlp.Event, len(s.records))
	for i := range s.records {
		events[i] = otlp.DecodeEvent(s.records[i].Data)
	}
	return spanmap.ReadLogs(events)
}

// Date is the time by which a set expires while its span has not come.
func (s *Set) Date() row.Time {
	if len(s.records) == 0 {
		return s.time
	}
	return Date(s.records[0].Time, s.First)
}

// Date returns the time by which a record expires: its own, unless it has none or that is after its arrival.
func Date(nanoseconds uint64, arrival row.Time) row.Time {
	if nanoseconds == 0 {
		return arrival
	}
	return min(row.Time(nanoseconds/1000), arrival)
}

// Encode returns the records of a set that expires with the given time, unless the stored ones will do. The index must
// be written with them. A retention counts whole days, so a time on the same day is no reason to write them again.
func (s *Set) Encode(time row.Time) (records []byte, due bool) {
	if len(s.records) == 0 || (!s.unsaved && time.Floor(day) == s.time.Floor(day)) {
		return nil, false
	}
	s.sequence++
	s.time = time
	s.unsaved = false
	room := make([]byte, 0, s.Bytes+recordOverhead*len(s.records))
	return RecordLists.Append(room, &RecordList{s.records}), true
}

// Written returns the sequence and the time of the summaries that were written last.
func (s *Set) Written() (sequence uint64, time row.Time) { return s.sequence, s.time }

// Release lets go of the records. The caller must know that they are stored.
func (s *Set) Release() {
	s.records = nil
	s.unread = len(s.IDs) > 0
}

// Clear empties the set. It keeps the sequence, so that what comes next outranks what is not deleted yet.
func (s *Set) Clear() { *s = Set{sequence: s.sequence} }

// Size is roughly the bytes that the set keeps alive.
func (s *Set) Size() int {
	size := setOverhead + len(s.TraceID) + 8*len(s.IDs)
	if s.records != nil {
		size += s.LoadedSize()
	}
	return size
}

// LoadedSize is roughly the memory of the records once they are loaded.
func (s *Set) LoadedSize() int { return s.Bytes + recordOverhead*len(s.IDs) }
