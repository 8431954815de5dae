package entity

import (
	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/spanlogs"
)

// KindLogRecords files the log records of a trace's spans under the trace's id, so that deleting it deletes them.
const KindLogRecords = "log_records"

// logRecordKeys are the bits that every hash of that kind has. These summaries are large, and a range of keys of
// their own keeps them out of the granules that are read for all other lookups.
const logRecordKeys = 0xffff << 48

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

// Owner returns the entity that takes the logs which k names. It returns any other key as it is.
func (k Key) Owner() Key {
	switch k.Kind {
	case avro.KindLogs:
		k.Kind = avro.KindSpans
	case avro.KindObservationLogs:
		k.Kind = avro.KindObservation
	}
	return k
}

// LogPlace is where the log records of one span are stored.
type LogPlace struct {
	Key
	Part string
}

// StoredLogs are the records at those of the wanted places that have any.
type StoredLogs map[LogPlace][]spanlogs.Record

// logPlace returns the place of a set. A span that is written both directly and as an observation has two.
func (k Key) logPlace(spanID string, set *spanlogs.Set) LogPlace {
	traceID := k.ID
	if k.Kind == avro.KindObservation {
		traceID = set.TraceID
	}
	return LogPlace{Key{k.ProjectID, KindLogRecords, traceID}, k.Kind + "/" + spanID}
}

func restoreLogs(summary row.Summary) (*spanlogs.Set, error) {
	var index spanlogs.Index
	if err := decodeSummary(spanlogs.Indexes, summary, &index); err != nil {
		return nil, err
	}
	return spanlogs.Restore(index, summary.Sequence, summary.Time), nil
}

// wantLogs asks for the records of a set that does not have them.
func (w *Wants) wantLogs(place LogPlace, set *spanlogs.Set) {
	if !set.Loaded() {
		w.Logs = append(w.Logs, place)
		w.Bytes += set.LoadedSize()
	}
}

// mergeLogs brings a set up to date, and returns the pointers that have changed it.
func (k Key) mergeLogs(spanID string, set *spanlogs.Set, stored StoredLogs) sources {
	if !set.Loaded() {
		set.Load(stored[k.logPlace(spanID, set)])
	}
	return set.Merge()
}

// logSummaries returns the summaries of a set that expires with the given time, unless the stored ones will do.
func (k Key) logSummaries(spanID string, set *spanlogs.Set, at row.Time) []row.Summary {
	encoded, due := set.Encode(at)
	if !due {
		return nil
	}
	place := k.logPlace(spanID, set)
	// The index is filed where the entity is looked up anyway, so an entity without logs costs no further lookup.
	index := LogsOf(k).summary(spanID, encoded.Sequence, at, encoded.Index)
	index.Key = k.Hash()
	return []row.Summary{place.summary(place.Part, encoded.Sequence, at, encoded.Records), index}
}

// logsAlone returns the output of logs that change no row, if there is anything to store.
func logsAlone(from sources, summaries []row.Summary) []Output {
	if summaries == nil {
		return nil
	}
	return []Output{&readyOutput{from, avro.Write{Summaries: summaries}}}
}
