package entity

import (
	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/spanlogs"
)

// The log records of a span are stored in two summaries. A small index is restored with the entity. The records
// themselves are read back only when a Fold needs them.

// logRecordsKey returns the key of a set's records. A span that is written both directly and as an observation has a
// set for each.
func (k Key) logRecordsKey(spanID string, set *spanlogs.Set) SummaryKey {
	traceID := k.ID
	if k.Kind == avro.KindObservation {
		traceID = set.TraceID
	}
	return SummaryKey{Key: Key{k.ProjectID, KindLogRecords, traceID}, SubKey: k.Kind + "/" + spanID}
}

func restoreLogs(summary row.Summary) (*spanlogs.Set, error) {
	var index spanlogs.Index
	if err := decodeSummary(spanlogs.Indexes, summary, &index); err != nil {
		return nil, err
	}
	return spanlogs.Restore(index, summary.Sequence, summary.Time), nil
}

// needLogs asks for the records of a set, unless they are in memory.
func (k Key) needLogs(needs *Needs, spanID string, set *spanlogs.Set) {
	if !set.Loaded() {
		needs.Summaries = append(needs.Summaries, k.logRecordsKey(spanID, set))
		needs.Bytes += set.LoadedSize()
	}
}

// mergeLogs brings a set up to date, and returns the pointers that have changed it.
func (k Key) mergeLogs(spanID string, set *spanlogs.Set, stored *Stored) []*avro.Pointer {
	if !set.Loaded() {
		set.Load(stored.logRecords[k.logRecordsKey(spanID, set)])
	}
	return set.Merge()
}

// logSummaries returns the summaries of a set that expires with the rows of a time, or nil if the stored ones will do.
func (k Key) logSummaries(spanID string, set *spanlogs.Set, rowTime row.Time) []row.Summary {
	encoded, due := set.Encode(rowTime)
	if !due {
		return nil
	}
	sequence, _ := set.Written()
	recordsKey := k.logRecordsKey(spanID, set)
	records := recordsKey.summary(recordsKey.SubKey, sequence, rowTime, encoded)
	return []row.Summary{records, k.logIndexSummary(spanID, set)}
}

// logIndexSummary returns a set's index as it was last encoded. It is filed under the hash that is looked up anyway,
// so an entity without logs costs no further lookup.
func (k Key) logIndexSummary(spanID string, set *spanlogs.Set) row.Summary {
	sequence, rowTime := set.Written()
	index := LogsOf(k).summary(spanID, sequence, rowTime, spanlogs.Indexes.Append(nil, &set.Index))
	index.Key = k.Hash()
	return index
}
