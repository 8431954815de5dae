package postgres

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tracefold/tracefold/internal/pipeline/deletion"
)

const (
	// commitLag is how long after its created_at a row may become visible. It allows for Langfuse's clock too.
	commitLag = time.Minute
	// auditPage bounds the entries that are in memory at once.
	auditPage = 10_000
)

// auditEntry is a row of audit_logs. Langfuse writes one for each thing that a person does, in every edition.
type auditEntry struct {
	ID, ProjectID            string
	ResourceType, ResourceID string
	Action                   string
	// After is the new value of a flag.
	After bool
	At    time.Time
}

const selectEntries = `
	SELECT id, project_id, resource_type, resource_id, action, "after" IS NOT DISTINCT FROM 'true', created_at
	FROM audit_logs WHERE project_id IS NOT NULL AND `

// trace is for an entry whose resource is a trace.
func (e auditEntry) trace() deletion.Trace {
	return deletion.Trace{ProjectID: e.ProjectID, ID: e.ResourceID}
}

// auditTail reads each entry of audit_logs that matches a condition once.
type auditTail struct {
	condition string
	// since is where the next read begins. seen holds the time of each entry from then on that has been handled.
	since time.Time
	seen  map[string]time.Time
	// caughtUp is set once a read has reached the end of the table.
	caughtUp bool
}

// read passes the new entries to handle, oldest first and a page at a time. If handle fails, the next call passes
// that page again.
func (t *auditTail) read(ctx context.Context, pool *pgxpool.Pool, handle func([]auditEntry) error) error {
	if t.seen == nil {
		t.seen = map[string]time.Time{}
	}
	timeout := scanTimeout
	if t.caughtUp {
		timeout = queryTimeout
	}
	// All entries from before this time are visible already.
	settled := time.Now().Add(-commitLag)
	query := selectEntries + "(" + t.condition + `)
		AND created_at >= $1 AND (created_at > $1 OR id > $2) ORDER BY created_at, id LIMIT $3`
	for last := (auditEntry{At: t.since}); ; {
		page, err := collectWithin[auditEntry](ctx, timeout, pool, query, last.At.UTC(), last.ID, auditPage)
		if err != nil {
			return err
		}
		if err := t.handleUnseen(page, handle); err != nil {
			return err
		}
		if len(page) < auditPage {
			t.caughtUp = true
			t.advance(settled)
			return nil
		}
		last = page[len(page)-1]
		if last.At.Before(settled) {
			t.advance(last.At)
		}
	}
}

func (t *auditTail) handleUnseen(page []auditEntry, handle func([]auditEntry) error) error {
	unseen := slices.DeleteFunc(slices.Clone(page), func(entry auditEntry) bool {
		_, seen := t.seen[entry.ID]
		return seen
	})
	if len(unseen) == 0 {
		return nil
	}
	if err := handle(unseen); err != nil {
		return err
	}
	for _, entry := range unseen {
		t.seen[entry.ID] = entry.At
	}
	return nil
}

func (t *auditTail) advance(since time.Time) {
	t.since = since
	maps.DeleteFunc(t.seen, func(_ string, at time.Time) bool { return at.Before(since) })
}
