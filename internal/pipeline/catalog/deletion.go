package catalog

import (
	"context"
	"time"
)

// Deletions says which projects deletion concerns. What was deleted in them is not here, where it would fill memory.
// Its tables are filed by project id. Package deletion restores them from the bucket.
type Deletions struct {
	// Marked holds each project that has ever had a trace, a score or a user deleted.
	Marked *Table[bool]
	// Retention holds the days for which a project's data is kept. One that is absent keeps it for ever.
	Retention *Table[int]
	// Projects holds when each deleted project was deleted.
	Projects *Table[time.Time]
	// Expiries holds the most that a retention has removed. That stays removed when the retention is lengthened.
	Expiries *Table[Expiry]
	// Restored holds when ClickHouse was found to have gone back in time, until the deleted rows are removed again.
	Restored *Table[time.Time]
	// TableIDs is not filed by project. It holds every id that one of ClickHouse's tables has been seen to have.
	TableIDs *Table[bool]

	failures *Table[DeletionFailures]
}

func newDeletions(c *Catalog) Deletions {
	return Deletions{
		Marked:    newTable[bool](c, "marked"),
		Retention: newTable[int](c, "retention"),
		Projects:  newTable[time.Time](c, "deleted_project"),
		Expiries:  newTable[Expiry](c, "expiry"),
		Restored:  newTable[time.Time](c, "restored"),
		TableIDs:  newTable[bool](c, "table_id"),
		failures:  newTable[DeletionFailures](c, "deletion_failures"),
	}
}

// Expiry says that the rows which were dated up to Cut, and had been created by At, were removed.
type Expiry struct {
	Cut time.Time `json:"cut"`
	At  time.Time `json:"at"`
}

// DeletionFailures are the requests to delete whose last attempt has failed.
type DeletionFailures struct {
	Count  int               `json:"count"`
	Oldest []DeletionFailure `json:"oldest,omitempty"`
}

// DeletionFailure is one such request. ID and ProjectID are empty if its object cannot be read.
type DeletionFailure struct {
	ID        string `json:"id"`
	ProjectID string `json:"projectId"`
	Error     string `json:"error"`
}

// Failures returns what the process that carries out deletions has last reported.
func (d Deletions) Failures() DeletionFailures {
	failures, _ := d.failures.Get("all")
	return failures
}

// SetFailures replaces that report.
func (d Deletions) SetFailures(ctx context.Context, failures DeletionFailures) error {
	return d.failures.Put(ctx, "all", failures)
}
