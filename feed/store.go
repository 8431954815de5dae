package feed

import (
	"context"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
)

// Store is the tables events_full and scores, as a query with FINAL sees them.
//
// A read sees every write that was acknowledged before it began, and returns its rows in any order. A score is at a
// place if its timestamp is on the same day, whatever its trace. No method is given an empty list.
type Store interface {
	// Now is the time by the server's clock.
	Now(ctx context.Context) (row.Time, error)
	// At describes the rows of a table at the places.
	At(ctx context.Context, table string, places []avro.Place) ([]Stored, error)
	// Search returns the places, of any time, at which the spans or scores of the given places have a row that was
	// updated since a time. It may add places that have no live row. It is far slower than At.
	Search(ctx context.Context, table string, places []avro.Place, since row.Time) ([]avro.Place, error)
	// Spans and Scores return the rows at the places, with at least their ids, their event_ts and those columns.
	Spans(ctx context.Context, places []avro.Place, columns []string) ([]row.Event, error)
	Scores(ctx context.Context, places []avro.Place, columns []string) ([]row.Score, error)
}

// Stored describes a live row.
type Stored struct {
	avro.Place
	Created row.Time `col:"created_at"`
	EventTS row.Time `col:"event_ts"`
	// Bytes is about the size of its texts.
	Bytes uint64 `col:"bytes"`
}

// Deletions is what the stage uses of deletion.Service.
type Deletions interface {
	// Sync makes every deletion that was recorded before the call known to the other methods.
	Sync(ctx context.Context) error
	// DeletedRows says of each row whether it is deleted or has expired for good, even if the table still has it.
	DeletedRows(ctx context.Context, rows []deletion.Row) ([]bool, error)
	// Expired returns the last moment of which a project keeps nothing.
	Expired(projectID string) row.Time
}
