package entity

import (
	"github.com/cespare/xxhash/v2"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
)

// These kinds of summary are filed under a trace's id, so that deleting the trace deletes them.
const (
	// KindMembers holds the latest notice of each observation that is or was in the trace.
	KindMembers = "members"
	// KindLogRecords holds the log records of each of the trace's spans.
	KindLogRecords = "log_records"
	// KindHead holds what the spans of a large trace have in common.
	KindHead = "head"
	// KindCalls holds the entries of a large trace's modelcall.Index.
	KindCalls = "calls"
)

// logRecordBits are set in every hash of KindLogRecords. Those summaries are large, and a range of hashes of their own
// keeps them out of the granules that all other lookups read.
const logRecordBits = 0xffff << 48

// Key identifies an entity, or the summaries of one kind that are filed under its id.
type Key struct {
	ProjectID, Kind, ID string
}

// KeyOf returns the entity that a pointer is about.
func KeyOf(pointer *avro.Pointer) Key {
	return Key{pointer.ProjectID, pointer.Kind, pointer.EntityID}.Owner()
}

// StateKey returns the entity whose State takes a pointer's events. That is KeyOf, except that dataset run items go to
// the spans of their trace: from then on, every write of those spans must be linked to the items.
func StateKey(pointer *avro.Pointer) Key {
	key := KeyOf(pointer)
	if key.Kind == avro.KindRunItems {
		key.Kind = avro.KindSpans
	}
	return key
}

// Owner returns the entity that has the logs or the head which k names. It returns any other key as it is.
func (k Key) Owner() Key {
	switch k.Kind {
	case avro.KindLogs, KindHead:
		k.Kind = avro.KindSpans
	case avro.KindObservationLogs:
		k.Kind = avro.KindObservation
	}
	return k
}

// LogsOf returns the key under which a lookup of an entity also returns the indexes of its logs.
func LogsOf(key Key) Key {
	switch key.Kind {
	case avro.KindSpans:
		key.Kind = avro.KindLogs
	case avro.KindObservation:
		key.Kind = avro.KindObservationLogs
	default:
		return Key{}
	}
	return key
}

// LinksOf returns the key under which a lookup of a trace, or of its spans, also returns the trace's links.
func LinksOf(trace Key) Key { return Key{trace.ProjectID, avro.KindRunItems, trace.ID} }

// HeadOf returns the key under which a lookup of a trace's spans also returns its head, if the trace is large.
func HeadOf(trace Key) Key { return Key{trace.ProjectID, KindHead, trace.ID} }

func callsOf(trace Key) Key { return Key{trace.ProjectID, KindCalls, trace.ID} }

// Hash is what summaries are looked up by. It is stored, so its definition must not change.
func (k Key) Hash() uint64 {
	hash := xxhash.Sum64String(k.ProjectID + "\x00" + k.Kind + "\x00" + k.ID)
	if k.Kind == KindLogRecords {
		return hash | logRecordBits
	}
	return hash
}

// Table returns the table that holds the entity's rows, or "" for an unknown kind.
func (k Key) Table() string { return tables[k.Kind] }

var tables = map[string]string{
	avro.KindTrace:       row.Traces,
	avro.KindObservation: row.Observations,
	avro.KindScore:       row.Scores,
	avro.KindSpans:       row.EventsFull,
	avro.KindRunItems:    row.RunItems,
}

// summary returns a summary that a retention deletes along with the rows of the given time.
func (k Key) summary(subKey string, sequence uint64, rowTime row.Time, data []byte) row.Summary {
	return row.Summary{
		Key:       k.Hash(),
		ProjectID: k.ProjectID,
		Kind:      k.Kind,
		ID:        k.ID,
		SubKey:    subKey,
		Sequence:  sequence,
		Time:      rowTime,
		Data:      data,
	}
}

// The table's index knows only the hash, so a lookup among summaries that share one scans them all. The summaries of a
// large trace are therefore spread over many hashes. They stay in the block of their key's hash, where deletion finds
// them. They take the half of the block that does not have that hash, so that a page meets none that were filed there.
//
// These sizes are stored, so they must not change.
const (
	// BlockWidth is the number of hashes in a block.
	BlockWidth  = 2 * spreadWidth
	spreadWidth = 1 << 24
)

// firstSpread returns the lowest of the hashes that a key's summaries are spread over.
func firstSpread(hash uint64) uint64 { return (hash - hash%spreadWidth) ^ spreadWidth }

// spread returns the hash of one summary of a large trace.
func spread(hash uint64, subKey string) uint64 {
	return firstSpread(hash) + xxhash.Sum64String(subKey)%spreadWidth
}

// SummaryKey identifies one summary.
type SummaryKey struct {
	Key
	SubKey string
	// Spread says that the summary is filed under a hash of its own, as those of a large trace are.
	Spread bool
}

// FiledUnder returns the hash by which the summary is looked up.
func (k SummaryKey) FiledUnder() uint64 {
	if k.Spread {
		return spread(k.Hash(), k.SubKey)
	}
	return k.Hash()
}

// SummaryKeyOf returns the key of a summary, wherever that is filed.
func SummaryKeyOf(summary *row.Summary) SummaryKey {
	return SummaryKey{Key: Key{summary.ProjectID, summary.Kind, summary.ID}, SubKey: summary.SubKey}
}

// Position holds the columns of a merged row that are part of a sort key, in its own table or in events_full.
type Position struct {
	Time row.Time `col:"time"`
	// TypeOrName is an observation's type or a score's name. It is empty for a trace.
	TypeOrName string `col:"label"`
	TraceID    string `col:"trace_id"`
}

// TraceKey returns the sort key of a trace whose row is at a position.
func (k Key) TraceKey(at Position) row.TraceKey {
	return row.TraceKey{ProjectID: k.ProjectID, ID: k.ID, Timestamp: at.Time}
}

// ObservationKey returns the sort key of an observation whose row is at a position.
func (k Key) ObservationKey(at Position) row.ObservationKey {
	return row.ObservationKey{ProjectID: k.ProjectID, ID: k.ID, Type: at.TypeOrName, StartTime: at.Time}
}

// ScoreKey returns the sort key of a score whose row is at a position.
func (k Key) ScoreKey(at Position) row.ScoreKey {
	return row.ScoreKey{ProjectID: k.ProjectID, ID: k.ID, Name: at.TypeOrName, Timestamp: at.Time}
}

// SpanKey returns the sort key of a span of the trace that k names.
func (k Key) SpanKey(spanID string, startTime row.Time) row.SpanKey {
	return row.SpanKey{ProjectID: k.ProjectID, TraceID: k.ID, SpanID: spanID, StartTime: startTime}
}
