package postgres

import (
	"context"
	"maps"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// commitLag is how long after its created_at a row may become visible. It allows for Langfuse's clock too.
const commitLag = time.Minute

// act is an entry of audit_logs. Langfuse writes one for each thing that a person does, in every edition.
type act struct {
	ID, ProjectID            string
	ResourceType, ResourceID string
	Action                   string
	// After is the new value of a flag.
	After bool
	At    time.Time
}

// auditTail reads the entries of audit_logs that match a condition, each of them once.
type auditTail struct {
	condition string
	// since is where the next read begins. seen holds the time of each entry from then on that has been handled.
	since time.Time
	seen  map[string]time.Time
}

// read passes the new entries to handle, oldest first. If that fails, the next call passes them again.
func (t *auditTail) read(ctx context.Context, pool *pgxpool.Pool, handle func([]act) error) error {
	began := time.Now()
	limit := queryTimeout
	if t.seen == nil {
		limit = scanTimeout
	}
	acts, err := collectWithin[act](ctx, limit, pool, `
		SELECT id, project_id, resource_type, resource_id, action, "after" IS NOT DISTINCT FROM 'true', created_at
		FROM audit_logs
		WHERE created_at >= $1 AND project_id IS NOT NULL AND (`+t.condition+`) ORDER BY created_at, id`, t.since.UTC())
	if err != nil {
		return err
	}
	var unseen []act
	for _, a := range acts {
		if _, seen := t.seen[a.ID]; !seen {
			unseen = append(unseen, a)
		}
	}
	if len(unseen) > 0 {
		if err := handle(unseen); err != nil {
			return err
		}
	}
	if t.seen == nil {
		t.seen = map[string]time.Time{}
	}
	for _, a := range unseen {
		t.seen[a.ID] = a.At
	}
	t.since = began.Add(-commitLag)
	maps.DeleteFunc(t.seen, func(_ string, at time.Time) bool { return at.Before(t.since) })
	return nil
}
