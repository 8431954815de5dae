package row

// SpanKey is what places a row in the sort order of the events tables. Rows with the same key are versions of one row.
type SpanKey struct {
	ProjectID string `col:"project_id"`
	TraceID   string `col:"trace_id"`
	SpanID    string `col:"span_id"`
	StartTime Time   `col:"start_time"`
}
