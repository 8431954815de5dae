package propagation

import (
	"cmp"
	"context"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/rules/entity"
	"github.com/tracefold/tracefold/propagation/experiment"
)

// Store is the tables that propagation reads and writes.
//
// A read sees every write that was acknowledged before it began, and returns its rows in any order. A write returns
// once it is durable, and a row that is inserted twice is stored twice. An insert into events_full also reaches
// events_core. After an error, any part of a write may have happened, and a row may be in events_full alone. An error
// of the class clickhouse.Data says that some row can never be stored. Any method may be given an empty list.
type Store interface {
	// These seven are the methods of state.Reader.
	Summaries(ctx context.Context, keys []entity.Key) (map[entity.Key][]row.Summary, error)
	Uncrowded(ctx context.Context, keys []entity.Key) (_ map[entity.Key][]row.Summary, crowded []entity.Key, _ error)
	SummariesAt(ctx context.Context, keys []entity.SummaryKey) ([]row.Summary, error)
	Page(ctx context.Context, page entity.Page) ([]row.Summary, error)
	Traces(ctx context.Context, keys []row.TraceKey) ([]row.Trace, error)
	Observations(ctx context.Context, keys []row.ObservationKey) ([]row.Observation, error)
	Search(ctx context.Context, keys []entity.Key, since row.Time) (map[entity.Key][]entity.Found, error)

	// NewestStaged returns the highest version of each span among the staging rows with a stamp in the window.
	NewestStaged(ctx context.Context, spans []SpanID, stamps Window) ([]StagedSpan, error)
	InsertStaged(ctx context.Context, rows []*row.Staged) error
	// CopySpans inserts one row into events_full for each span of which staging holds that version, with a stamp in
	// the window. The row is what eventrow.FromStaged makes of the staging row and of the live row of its trace. Only
	// the given traces are looked up, and each one's Revision is added to the versions of its spans.
	CopySpans(ctx context.Context, spans []StagedSpan, stamps Window, traces []TraceRef) error
	// InsertEvents inserts rows into events_full.
	InsertEvents(ctx context.Context, rows []*row.Event) error

	// RunItems returns those of the keys at which a dataset run item is stored.
	RunItems(ctx context.Context, keys []RunItemKey) ([]RunItemKey, error)
	// ExperimentRows is PhysicalRows, with the columns that decide a span's experiment.
	ExperimentRows(ctx context.Context, table string, keys []row.SpanKey) ([]ExperimentRow, error)
	// LinkSpans inserts each named row of events_full again, with the same version and with the experiment columns
	// of the link's run item. If no such item is stored, those columns are empty, except for the root's id. A row that
	// has been deleted meanwhile is left out.
	LinkSpans(ctx context.Context, links []SpanLink) error

	// PhysicalRows returns every row that events_full or events_core holds at the keys, tombstones and superseded rows
	// included.
	PhysicalRows(ctx context.Context, table string, keys []row.SpanKey) ([]PhysicalRow, error)
	// DeleteRows deletes exactly these rows, from that table alone. They are sorted by start time.
	DeleteRows(ctx context.Context, table string, rows []PhysicalRow) error
}

// Deletions is what propagation uses of deletion.Service.
type Deletions interface {
	// RequeueDeleted files a new delete request for each of the traces that is deleted.
	RequeueDeleted(ctx context.Context, traces []deletion.Trace) error
}

// SpanID identifies a span, whatever its start time.
type SpanID struct {
	ProjectID string `col:"project_id"`
	TraceID   string `col:"trace_id"`
	SpanID    string `col:"span_id"`
}

func spanIDOf(key row.SpanKey) SpanID {
	return SpanID{ProjectID: key.ProjectID, TraceID: key.TraceID, SpanID: key.SpanID}
}

// Window is a range of the stamps that writers give to staging rows. It includes both ends.
type Window struct{ From, To row.Time }

// StagedSpan names one version of a span in staging.
type StagedSpan struct {
	row.SpanKey
	Version row.Time `col:"version"`
}

// TraceRef locates the row of a trace, for the spans that take its fields.
type TraceRef struct {
	row.TraceKey
	// Revision counts the changes to those fields. It is added, in microseconds, to the version of each span, so that
	// a copy with newer trace fields outranks the same span with older ones.
	Revision int64 `col:"revision"`
}

// RunItemKey holds the columns of row.RunItemSortKey.
type RunItemKey struct {
	ProjectID string `col:"project_id"`
	DatasetID string `col:"dataset_id"`
	RunID     string `col:"dataset_run_id"`
	ID        string `col:"id"`
}

// RowID tells apart the rows at one sort key. A row that was inserted later has a higher Block, or the same Block and
// a higher Offset.
type RowID struct {
	Block  uint64 `col:"block"`
	Offset uint64 `col:"block_offset"`
}

// PhysicalRow is one stored row of an events table, live or not.
type PhysicalRow struct {
	row.SpanKey
	RowID
	Version   row.Time `col:"event_ts"`
	IsDeleted uint8    `col:"is_deleted"`
	// KeyHash and Minute only help ClickHouse to find the row again in DeleteRows.
	KeyHash uint64 `col:"key_hash"`
	Minute  uint32 `col:"minute"`
}

// compareRows sorts rows by key. At each key, the row that a merge would keep comes last: the highest version, and of
// equal versions the later insert.
func compareRows(a, b PhysicalRow) int {
	return cmp.Or(
		compareKeys(a.SpanKey, b.SpanKey),
		cmp.Compare(a.Version, b.Version),
		cmp.Compare(a.Block, b.Block),
		cmp.Compare(a.Offset, b.Offset),
	)
}

// compareKeys sorts keys by start time first.
func compareKeys(a, b row.SpanKey) int {
	return cmp.Or(
		cmp.Compare(a.StartTime, b.StartTime),
		cmp.Compare(a.ProjectID, b.ProjectID),
		cmp.Compare(a.TraceID, b.TraceID),
		cmp.Compare(a.SpanID, b.SpanID),
	)
}

// ExperimentRow is a stored row, with the columns that decide its experiment.
type ExperimentRow struct {
	PhysicalRow
	experiment.Columns
	ParentID string `col:"parent_span_id"`
	// Propagated says that CopySpans made the row, whose source then ends in "dual-write".
	Propagated bool   `col:"propagated"`
	Bytes      uint64 `col:"event_bytes"`
}

// SpanLink names a row of events_full, and the dataset run item that the row is to belong to. With an empty RunItemID
// the row is to belong to none.
type SpanLink struct {
	row.SpanKey
	RowID
	DatasetID string `col:"link_dataset"`
	RunID     string `col:"link_run"`
	RunItemID string `col:"link_id"`
	// RootID is the span at which the run item is rooted.
	RootID string `col:"root_id"`
	// LinkedAt is the least updated_at that the row gets.
	LinkedAt row.Time `col:"linked_at"`
}
