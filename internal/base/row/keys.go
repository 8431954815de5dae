package row

// The sort keys of the tables, in SQL. Rows with the same sort key are versions of one row, and the version with the
// highest event_ts is the live one.
const (
	TraceSortKey       = "project_id, toDate(timestamp), id"
	ObservationSortKey = "project_id, type, toDate(start_time), id"
	ScoreSortKey       = "project_id, toDate(timestamp), name, id"
	RunItemSortKey     = "project_id, dataset_id, dataset_run_id, id"
	// SpanSortKey is the sort key of both events tables.
	SpanSortKey = "project_id, toStartOfMinute(start_time), xxHash32(trace_id), span_id, start_time"
)

// SpanIdentity finds a span by its sort key. The sort key holds only a hash of the trace id, so the id follows it.
const SpanIdentity = SpanSortKey + ", trace_id"

// AtKeys returns the SQL condition that a row has one of the sort keys in a table of keys. The key types below name
// their columns as their tables do, so one spelling of a sort key serves both sides.
func AtKeys(sortKey, keyTable string) string {
	return "(" + sortKey + ") IN (SELECT " + sortKey + " FROM " + keyTable + ")"
}

// TraceKey holds the columns of TraceSortKey.
type TraceKey struct {
	ProjectID string `col:"project_id"`
	ID        string `col:"id"`
	Timestamp Time   `col:"timestamp"`
}

// ObservationKey holds the columns of ObservationSortKey.
type ObservationKey struct {
	ProjectID string `col:"project_id"`
	ID        string `col:"id"`
	Type      string `col:"type"`
	StartTime Time   `col:"start_time"`
}

// ScoreKey holds the columns of ScoreSortKey.
type ScoreKey struct {
	ProjectID string `col:"project_id"`
	ID        string `col:"id"`
	Name      string `col:"name"`
	Timestamp Time   `col:"timestamp"`
}

// SpanKey holds the columns of SpanIdentity.
type SpanKey struct {
	ProjectID string `col:"project_id"`
	TraceID   string `col:"trace_id"`
	SpanID    string `col:"span_id"`
	StartTime Time   `col:"start_time"`
}

// Key returns the span's key.
func (e *Event) Key() SpanKey {
	return SpanKey{ProjectID: e.ProjectID, TraceID: e.TraceID, SpanID: e.SpanID, StartTime: e.StartTime}
}
