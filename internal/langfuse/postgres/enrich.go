package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tracefold/tracefold/internal/rules/entity"
)

const (
	// promptLifetime is how long a prompt's id is believed. A version can be deleted and made again.
	promptLifetime = time.Minute
	maxPrompts     = 10_000
)

// Enricher looks up what rows take from Postgres, and writes what Langfuse's UI needs for them.
// One goroutine uses it at a time.
type Enricher struct {
	Pool *pgxpool.Pool

	prompts map[entity.Prompt]string
	since   time.Time
}

// PromptIDs returns the ids of those of the prompts that exist, with one query for all that are not cached.
func (e *Enricher) PromptIDs(ctx context.Context, prompts map[entity.Prompt]bool) (map[entity.Prompt]string, error) {
	if time.Since(e.since) > promptLifetime || len(e.prompts) > maxPrompts {
		e.prompts = map[entity.Prompt]string{}
		e.since = time.Now()
	}
	ids := map[entity.Prompt]string{}
	var projects, names []string
	var versions []int32
	for p := range prompts {
		ids[p] = e.prompts[p]
		if ids[p] == "" && Storable(p.Name) {
			projects = append(projects, p.ProjectID)
			names = append(names, p.Name)
			versions = append(versions, int32(p.Version))
		}
	}
	if len(names) == 0 {
		return ids, nil
	}
	found, err := collect[struct {
		entity.Prompt
		ID string
	}](ctx, e.Pool, `SELECT project_id, name, version, id FROM prompts
		JOIN unnest($1::text[], $2::text[], $3::int[]) AS wanted(project_id, name, version)
		USING (project_id, name, version)`, projects, names, versions)
	for _, p := range found {
		ids[p.Prompt] = p.ID
		e.prompts[p.Prompt] = p.ID
	}
	return ids, err
}

// AddSessions writes the sessions that are new. It leaves out a session whose id Postgres cannot hold, or whose
// project has gone.
func (e *Enricher) AddSessions(ctx context.Context, sessions map[entity.Session]bool) error {
	var projects, ids, environments []string
	for s := range sessions {
		if Storable(s.ID) {
			projects = append(projects, s.ProjectID)
			ids = append(ids, s.ID)
			environments = append(environments, s.Environment)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	// The order keeps two processors from waiting for each other.
	return exec(ctx, e.Pool, `INSERT INTO trace_sessions (project_id, id, environment, created_at, updated_at)
		SELECT s.*, now(), now() FROM unnest($1::text[], $2::text[], $3::text[]) AS s(project_id, id, environment)
		WHERE s.project_id IN (SELECT id FROM projects) ORDER BY 1, 2 ON CONFLICT DO NOTHING`,
		projects, ids, environments)
}
