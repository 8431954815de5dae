package postgres

import (
	"context"
	"sync"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// flagActs selects the entries of audit_logs that publish, unpublish or bookmark a trace.
const flagActs = "resource_type = 'trace' AND action IN ('publish', 'bookmark')"

// Flags knows how people have last published and bookmarked each trace.
//
// It holds them all, because audit_logs has no index by trace, and because an edit must outlast a restore of
// ClickHouse. Each is a person's click, so they are few.
type Flags struct {
	pool *pgxpool.Pool

	mu    sync.Mutex
	tail  auditTail
	edits map[deletion.Trace]entity.FlagEdits
}

// NewFlags returns flags that know of no edit until the first Sync.
func NewFlags(pool *pgxpool.Pool) *Flags {
	return &Flags{pool: pool, tail: auditTail{condition: flagActs}, edits: map[deletion.Trace]entity.FlagEdits{}}
}

// Sync reads the edits that were made before the call.
func (f *Flags) Sync(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.tail.read(ctx, f.pool, func(acts []act) error {
		for _, a := range acts {
			trace := deletion.Trace{ProjectID: a.ProjectID, ID: a.ResourceID}
			edits := f.edits[trace]
			edit := &edits.Public
			if a.Action == "bookmark" {
				edit = &edits.Bookmarked
			}
			if at := row.TimeOf(a.At); at >= edit.At {
				*edit = entity.FlagEdit{Value: a.After, At: at}
			}
			f.edits[trace] = edits
		}
		return nil
	})
}

// Of returns the edits of a trace.
func (f *Flags) Of(projectID, traceID string) entity.FlagEdits {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.edits[deletion.Trace{ProjectID: projectID, ID: traceID}]
}
